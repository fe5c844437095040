// Package packed keeps an instance's name and labels in one string. A name usually
// spells out its labels, so each label is stored as two references into the name.
package packed

import (
	"encoding/binary"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// A Text is the length of a name, the name, and then each label's name and value.
// The zero Text has an empty name and no labels.
type Text string

// A Row is a table's row that holds its own Text. The table keeps that string, and
// makes no copy of the row's name or labels.
type Row interface{ Packed() Text }

// A label's name and its value each begin with their length, shifted over these flags.
const (
	literal  = 1 << iota // the bytes follow, and not their distance from the last reference
	adjacent             // that distance is one separator, and does not follow
	special              // the name is that of an optional label, or the value is JSON
	flagBits = iota
)

// Pack returns name and labels as a Text.
func Pack(name string, labels pcp.Labels) Text {
	var room [256]byte
	b := append(binary.AppendUvarint(room[:0], uint64(len(name))), name...)
	// A label's name has an underscore where its sender wrote a dot.
	respelled, at := strings.ReplaceAll(name, ".", "_"), 0
	add := func(within, s string, isSpecial bool) {
		head := uint64(len(s)) << flagBits
		if isSpecial {
			head |= special
		}
		switch gap := strings.Index(within[at:], s); gap {
		case -1:
			b = append(binary.AppendUvarint(b, head|literal), s...)
		case 1:
			b, at = binary.AppendUvarint(b, head|adjacent), at+gap+len(s)
		default:
			b, at = binary.AppendUvarint(binary.AppendUvarint(b, head), uint64(gap)), at+gap+len(s)
		}
	}
	for _, l := range labels {
		add(respelled, l.Name(), l.IsOptional())
		add(name, l.Text(), l.Optional() != pcp.NewLabel(l.Name(), l.Text()).Optional())
	}
	return Text(b)
}

// Name returns the instance's name, which shares the memory of t.
func (t Text) Name() string {
	size, rest := cutNumber(string(t))
	return rest[:size]
}

// Labels returns the instance's labels.
func (t Text) Labels() pcp.Labels { return t.AppendLabels(nil) }

// AppendLabels appends the instance's labels to dst.
func (t Text) AppendLabels(dst pcp.Labels) pcp.Labels {
	size, rest := cutNumber(string(t))
	name, rest := rest[:size], rest[size:]
	next := func() (s string, flags int) {
		var head, gap int
		head, rest = cutNumber(rest)
		if size := head >> flagBits; head&literal != 0 {
			s, rest = rest[:size], rest[size:]
		} else {
			if gap = 1; head&adjacent == 0 {
				gap, rest = cutNumber(rest)
			}
			s, name = name[gap:gap+size], name[gap+size:]
		}
		return s, head
	}
	for rest != "" {
		key, keyFlags := next()
		if keyFlags&literal == 0 {
			key = strings.ReplaceAll(key, ".", "_")
		}
		value, valueFlags := next()
		l := pcp.NewLabel(key, value)
		if valueFlags&special != 0 {
			l = pcp.JSONLabel(key, value)
		}
		if keyFlags&special != 0 {
			l = l.Optional()
		}
		dst = append(dst, l)
	}
	return dst
}

func cutNumber(s string) (n int, rest string) {
	number, size := binary.Uvarint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	return int(number), s[size:]
}
