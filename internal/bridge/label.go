package bridge

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/pmdago/pmda/internal/promname"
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

// appendInstance appends the name of the instance with labels, such as
// "code:200,method:GET". Different labels give different names, and none has a
// space, at which PCP would stop comparing.
func appendInstance(dst []byte, labels []Label) []byte {
	start := len(dst)
	for i := range labels {
		l := &labels[i]
		if l.Unnamed {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(appendEscaped(dst, l.Name, true), ':')
		if l.Shown != "" {
			dst = append(dst, l.Shown...)
		} else {
			dst = appendEscaped(dst, l.Value, false)
		}
	}
	return dst
}

// Escape returns a value as an instance's name has it. The result has no
// spaces, commas, quotes, backslashes or square brackets.
func Escape(value string) string { return string(appendEscaped(nil, value, false)) }

func appendEscaped(dst []byte, s string, isName bool) []byte {
	const hex = "0123456789ABCDEF"
	for len(s) > 0 {
		if c := s[0]; 'a' <= c && c <= 'z' || '0' <= c && c <= '9' { // nearly all
			dst, s = append(dst, c), s[1:]
			continue
		}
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
	return unicode.IsControl(r) || unicode.IsSpace(r)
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
		distinct[i] = promname.Label{Name: name, Value: l.Value}
	}
	out := promname.Labels(distinct, nil)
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
