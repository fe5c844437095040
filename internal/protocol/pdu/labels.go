package pdu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// LabelRequest asks for the labels at one level.
type LabelRequest struct {
	Ident uint32
	Level pcp.Level
}

// Type implements Message.
func (*LabelRequest) Type() Type { return TypeLabelRequest }

func (m *LabelRequest) encode(e *encoder) {
	e.uint32(m.Ident)
	e.int32(int32(m.Level))
}

func (m *LabelRequest) decode(d *decoder) { m.Ident, m.Level = d.uint32(), pcp.Level(d.int32()) }

// Subject returns what the labels are to be about, or false for a bad level.
func (m *LabelRequest) Subject() (pcp.Subject, bool) {
	s := pcp.Subject{Level: m.Level}
	switch m.Level {
	case pcp.LevelContext, pcp.LevelDomain:
	case pcp.LevelInDom, pcp.LevelInstances:
		s.InDom = pcp.InDomID(m.Ident)
	case pcp.LevelCluster:
		s.PMID = pcp.PMID(m.Ident) &^ pcp.MaxItem
	case pcp.LevelMetric:
		s.PMID = pcp.PMID(m.Ident)
	default:
		return s, false
	}
	return s, true
}

// Labels answers a LabelRequest, whose Ident and Level it must repeat.
type Labels struct {
	Ident uint32
	Level pcp.Level
	Sets  []LabelSet
}

// A LabelSet is a JSON object with an index of its members, sorted by name.
type LabelSet struct {
	Instance int32
	Code     pcp.Error // if negative, it stands in for the labels
	JSON     string
	Index    []LabelSpan
}

// A LabelSpan locates one label in its set's JSON.
type LabelSpan struct {
	Name     uint16
	NameLen  uint8
	Flags    uint8 // the level, and LabelOptional
	Value    uint16
	ValueLen uint16
}

// LabelOptional flags a label that is not part of a value's identity.
const LabelOptional = 0x80

const labelSetSize, labelSpanSize = 4 * wordSize, 2 * wordSize

// NewLabelSet puts set in wire form, or says why PCP cannot carry it.
func NewLabelSet(level pcp.Level, set pcp.LabelSet) (LabelSet, error) {
	if err := set.Labels.Validate(); err != nil {
		return LabelSet{Instance: set.Instance}, err
	}
	w := labelWriter{level: level}
	text := w.appendJSON(nil, set.Labels)
	return LabelSet{Instance: set.Instance, JSON: string(text), Index: w.index}, nil
}

// A labelWriter writes one set after another, reusing its memory.
type labelWriter struct {
	level  pcp.Level
	sorted pcp.Labels
	index  []LabelSpan // of the last set
}

// appendJSON appends labels, which must be valid, and indexes them. An empty set has no text.
func (w *labelWriter) appendJSON(dst []byte, labels pcp.Labels) []byte {
	if w.index = w.index[:0]; len(labels) == 0 {
		return dst
	}
	byName := func(a, b pcp.Label) int { return strings.Compare(a.Name(), b.Name()) }
	if !slices.IsSortedFunc(labels, byName) {
		w.sorted = append(w.sorted[:0], labels...)
		labels = w.sorted
		slices.SortFunc(labels, byName)
	}
	start := len(dst)
	dst = append(dst, '{')
	for _, l := range labels {
		span := LabelSpan{Name: uint16(len(dst) - start + 1), NameLen: uint8(len(l.Name())), Flags: uint8(w.level)}
		if l.IsOptional() {
			span.Flags |= LabelOptional
		}
		dst = append(append(append(dst, '"'), l.Name()...), `":`...)
		span.Value = uint16(len(dst) - start)
		dst = l.AppendJSON(dst)
		span.ValueLen = uint16(len(dst)-start) - span.Value
		dst, w.index = append(dst, ','), append(w.index, span)
	}
	dst[len(dst)-1] = '}'
	return dst
}

// Labels returns the labels that s indexes, in the index's order.
func (s LabelSet) Labels() pcp.Labels {
	var labels pcp.Labels
	for _, span := range s.Index {
		l := pcp.JSONLabel(s.JSON[span.Name:][:span.NameLen], s.JSON[span.Value:][:span.ValueLen])
		if span.Flags&LabelOptional != 0 {
			l = l.Optional()
		}
		labels = append(labels, l)
	}
	return labels
}

// String renders s for traces.
func (s LabelSet) String() string {
	if s.Code < 0 {
		return fmt.Sprintf("[%d]: %v", s.Instance, s.Code)
	}
	return fmt.Sprintf("[%d]=%s", s.Instance, s.JSON)
}

// Type implements Message.
func (*Labels) Type() Type { return TypeLabels }

func (m *Labels) encode(e *encoder) {
	e.uint32(m.Ident)
	e.int32(int32(m.Level))
	e.unused(1)
	e.int(len(m.Sets))
	var indexBytes, textBytes int
	for _, s := range m.Sets {
		indexBytes += labelSetSize + labelSpanSize*len(s.Index)
		textBytes += len(s.JSON)
	}
	e.buf = slices.Grow(e.buf, indexBytes+textBytes)
	textAt := e.offset() + indexBytes
	for _, s := range m.Sets {
		e.labelIndex(s, textAt, len(s.JSON))
		textAt += len(s.JSON)
	}
	for _, s := range m.Sets {
		e.buf = append(e.buf, s.JSON...)
	}
}

// labelIndex writes all of a set but its text.
func (e *encoder) labelIndex(s LabelSet, textAt, textLen int) {
	e.int32(s.Instance)
	if s.Code < 0 {
		e.int32(int32(s.Code))
	} else {
		e.int(len(s.Index))
	}
	e.int(textAt) // even for an empty set: pmcd 7 finds the PDU's end by it
	e.int(textLen)
	for _, span := range s.Index {
		e.uint32(uint32(span.Name)<<16 | uint32(span.NameLen)<<8 | uint32(span.Flags))
		e.uint32(uint32(span.Value)<<16 | uint32(span.ValueLen))
	}
}

func (m *Labels) decode(d *decoder) {
	m.Ident, m.Level = d.uint32(), pcp.Level(d.int32())
	d.unused(1)
	whole := string(d.pdu) // one copy, which the sets share
	for range d.count(labelSetSize) {
		m.Sets = append(m.Sets, d.labelSet(whole))
	}
	d.take(len(d.rest)) // the JSON texts
}

func (d *decoder) labelSet(whole string) LabelSet {
	s := LabelSet{Instance: d.int32()}
	n, textAt, textLen := d.int(), d.int(), d.int()
	if textAt < 0 || textLen < 0 || textAt > len(whole) || textLen > len(whole)-textAt {
		d.fail("a label set's text is outside the PDU")
		return s
	}
	s.JSON = whole[textAt:][:textLen]
	if n < 0 {
		s.Code = pcp.Error(n)
		return s
	}
	for range d.bound(n, labelSpanSize) {
		name, value := d.uint32(), d.uint32()
		span := LabelSpan{
			Name: uint16(name >> 16), NameLen: uint8(name >> 8), Flags: uint8(name),
			Value: uint16(value >> 16), ValueLen: uint16(value),
		}
		if int(span.Name)+int(span.NameLen) > textLen || int(span.Value)+int(span.ValueLen) > textLen {
			d.fail("a label is outside its set's text")
			return s
		}
		s.Index = append(s.Index, span)
	}
	return s
}
