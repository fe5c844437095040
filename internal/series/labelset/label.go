// Package labelset spells the labels of another system for PCP: as the name of an
// instance, and as its labels. Archives hold the results, so the rules cannot change.
package labelset

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/pcp"
)

// A Label is a name and a value as the other system spells them.
type Label struct {
	Name, Value string

	// JSON says that Value is JSON text rather than a string.
	JSON bool

	// Shown, if set, stands for Value in the instance's name. Values of different
	// types need it to stay apart.
	Shown string

	// Unnamed leaves the label out of the instance's name.
	Unnamed bool

	// Optional marks the label as no part of a time series' identity.
	Optional bool
}

// Sort puts labels in the order of their names.
func Sort(labels []Label) {
	slices.SortStableFunc(labels, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
}

// AppendInstance appends the name of the instance with labels, such as
// "code:200,method:GET". Different labels give different names, and none has a
// space, at which PCP would stop comparing.
func AppendInstance(dst []byte, labels []Label) []byte {
	start := len(dst)
	for i := range labels {
		l := &labels[i]
		if l.Unnamed {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(appendEscaped(dst, Shorten(l.Name), true), ':')
		if l.Shown != "" {
			dst = append(dst, Shorten(l.Shown)...)
		} else {
			dst = appendEscaped(dst, Shorten(l.Value), false)
		}
	}
	return dst
}

// Pack returns the instance's name and the labels of the series with labels.
func Pack(labels []Label) packed.Text {
	var room [128]byte
	return packed.Pack(string(AppendInstance(room[:0], labels)), Labels(labels))
}

// Escape returns a value as an instance's name has it. The result has no
// spaces, commas, quotes, backslashes or square brackets.
func Escape(value string) string {
	if !strings.ContainsFunc(value, reserved) {
		return value
	}
	return string(appendEscaped(nil, value, false))
}

func appendEscaped(dst []byte, s string, isName bool) []byte {
	const hex = "0123456789ABCDEF"
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if reserved(r) || isName && r == ':' {
			for _, b := range []byte(s[:size]) {
				dst = append(dst, '%', hex[b>>4], hex[b&15])
			}
		} else {
			dst = append(dst, s[:size]...)
		}
		s = s[size:]
	}
	return dst
}

// reserved avoids unicode.IsPrint, whose answers change between releases of Go.
func reserved(r rune) bool {
	switch r {
	case '%', ',', '"', '\'', '\\', '[', ']', utf8.RuneError:
		return true
	}
	return r <= ' ' || r > '~' && (unicode.IsControl(r) || unicode.IsSpace(r))
}

// Labels returns PCP's form of labels, spelled as pmdaopenmetrics spells them.
// Of two with one name the later keeps it, and the earlier gets "exported_" in
// front, as in Prometheus.
func Labels(labels []Label) pcp.Labels {
	distinct := make([]promname.Label, len(labels))
	for i, l := range slices.Backward(labels) {
		name := l.Name
		for slices.ContainsFunc(distinct[i+1:], func(later promname.Label) bool { return later.Name == name }) {
			name = "exported_" + name
		}
		distinct[i] = promname.Label{Name: name, Value: Shorten(l.Value)}
	}
	out := promname.AppendLabels(make(pcp.Labels, 0, len(labels)), distinct, nil)
	for i, l := range labels {
		if l.JSON {
			out[i] = pcp.JSONLabel(out[i].Name(), l.Value)
		}
		if l.Optional {
			out[i] = out[i].Optional()
		}
	}
	return out
}
