package pdu

import (
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// DescRequest asks for one descriptor.
type DescRequest struct{ PMID pcp.PMID }

// Type implements Message.
func (*DescRequest) Type() Type          { return TypeDescRequest }
func (m *DescRequest) encode(e *encoder) { e.uint32(uint32(m.PMID)) }
func (m *DescRequest) decode(d *decoder) { m.PMID = pcp.PMID(d.uint32()) }

// Desc answers a DescRequest.
type Desc struct{ Desc pcp.Desc }

const descSize = 5 * wordSize

// Type implements Message.
func (*Desc) Type() Type          { return TypeDesc }
func (m *Desc) encode(e *encoder) { e.desc(m.Desc) }
func (m *Desc) decode(d *decoder) { m.Desc = d.desc() }

func (e *encoder) desc(desc pcp.Desc) {
	e.uint32(uint32(desc.PMID))
	e.int32(int32(desc.Type))
	e.uint32(uint32(desc.InDom))
	e.int32(int32(desc.Sem))
	e.uint32(uint32(desc.Units))
}

func (d *decoder) desc() pcp.Desc {
	return pcp.Desc{
		PMID:  pcp.PMID(d.uint32()),
		Type:  pcp.Type(d.int32()),
		InDom: pcp.InDomID(d.uint32()),
		Sem:   pcp.Sem(d.int32()),
		Units: pcp.Units(d.uint32()),
	}
}

// DescsRequest asks pmcd for several descriptors. Agents never get one.
type DescsRequest struct{ PMIDs []pcp.PMID }

// Type implements Message.
func (*DescsRequest) Type() Type { return TypeDescsRequest }

func (m *DescsRequest) encode(e *encoder) {
	e.int(-1)
	e.pmids(m.PMIDs)
}

func (m *DescsRequest) decode(d *decoder) {
	d.unused(1)
	m.PMIDs = d.pmids(nil)
}

// Descs answers a DescsRequest. A failed entry has pcp.NullPMID.
type Descs struct{ Descs []pcp.Desc }

// Type implements Message.
func (*Descs) Type() Type { return TypeDescs }

func (m *Descs) encode(e *encoder) {
	e.int(len(m.Descs))
	for _, desc := range m.Descs {
		e.desc(desc)
	}
}

func (m *Descs) decode(d *decoder) {
	for range d.count(descSize) {
		m.Descs = append(m.Descs, d.desc())
	}
}

// InstanceRequest asks for all instances of a domain, or looks one up.
type InstanceRequest struct{ Query pcp.InstanceQuery }

// Type implements Message.
func (*InstanceRequest) Type() Type { return TypeInstanceRequest }

func (m *InstanceRequest) encode(e *encoder) {
	e.uint32(uint32(m.Query.InDom))
	e.unused(2)
	e.int32(m.Query.ID)
	e.string(m.Query.Name)
}

func (m *InstanceRequest) decode(d *decoder) {
	m.Query.InDom = pcp.InDomID(d.uint32())
	d.unused(2)
	m.Query.ID = d.int32()
	m.Query.Name = d.string()
}

// Instances answers an InstanceRequest.
type Instances struct {
	InDom     pcp.InDomID
	Instances []pcp.Instance

	// AppendName, if set, spells each name that is sent, as with its id in front.
	AppendName func(b []byte, id int32, name string) []byte
}

// Type implements Message.
func (*Instances) Type() Type { return TypeInstances }

func (m *Instances) encode(e *encoder) {
	e.uint32(uint32(m.InDom))
	e.int(len(m.Instances))
	size := wordSize
	for _, inst := range m.Instances {
		size += 2*wordSize + padded(len(inst.Name))
	}
	if m.AppendName != nil {
		size += 2 * wordSize * len(m.Instances)
	}
	b := slices.Grow(e.buf, size)
	for _, inst := range m.Instances {
		b = be.AppendUint64(b, 0)
		start := len(b)
		if m.AppendName == nil {
			b = append(b, inst.Name...)
		} else {
			b = m.AppendName(b, inst.ID, inst.Name)
		}
		length := len(b) - start
		putPair(b[start-2*wordSize:], inst.ID, uint32(length))
		b = append(b, "~~~~"...)[:start+padded(length)]
	}
	e.buf = b
}

func (m *Instances) decode(d *decoder) {
	m.InDom = pcp.InDomID(d.uint32())
	n := d.count(2 * wordSize)
	m.Instances = slices.Grow(m.Instances, n)
	for range n {
		m.Instances = append(m.Instances, pcp.Instance{ID: d.int32(), Name: d.string()})
	}
}

// The bits of TextRequest.Kind: one of the first two and one of the last two.
const (
	TextOneLine = 1 << iota
	TextLong
	TextMetric
	TextInDom
)

// TextRequest asks for help on a metric or an instance domain.
type TextRequest struct {
	Ident uint32
	Kind  int32
}

// Type implements Message.
func (*TextRequest) Type() Type { return TypeTextRequest }

func (m *TextRequest) encode(e *encoder) {
	e.uint32(m.Ident)
	e.int32(m.Kind)
}

func (m *TextRequest) decode(d *decoder) { m.Ident, m.Kind = d.uint32(), d.int32() }

// Subject returns what the help is to be about.
func (m *TextRequest) Subject() pcp.Subject {
	if m.Kind&TextInDom != 0 {
		return pcp.Subject{Level: pcp.LevelInDom, InDom: pcp.InDomID(m.Ident)}
	}
	return pcp.Subject{Level: pcp.LevelMetric, PMID: pcp.PMID(m.Ident)}
}

// Text answers a TextRequest.
type Text struct {
	Ident uint32 // unreliable: C agents send it in host byte order
	Text  string
}

// Type implements Message.
func (*Text) Type() Type { return TypeText }

func (m *Text) encode(e *encoder) {
	e.uint32(m.Ident)
	e.string(m.Text)
}

func (m *Text) decode(d *decoder) { m.Ident, m.Text = d.uint32(), d.string() }
