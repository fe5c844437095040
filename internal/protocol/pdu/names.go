package pdu

import (
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// IDs asks for the names of a PMID, or answers a lookup of names.
type IDs struct {
	Status int32 // 0 to and from agents; from pmcd, the number found
	PMIDs  []pcp.PMID
}

// Type implements Message.
func (*IDs) Type() Type { return TypeIDs }

func (m *IDs) encode(e *encoder) {
	e.int32(m.Status)
	e.pmids(m.PMIDs)
}

func (m *IDs) decode(d *decoder) { m.Status, m.PMIDs = d.int32(), d.pmids(nil) }

func (e *encoder) pmids(ids []pcp.PMID) {
	e.int(len(ids))
	for _, id := range ids {
		e.uint32(uint32(id))
	}
}

func (d *decoder) pmids(dst []pcp.PMID) []pcp.PMID {
	n := d.count(wordSize)
	dst = slices.Grow(dst, n)
	for words := d.take(n * wordSize); len(words) >= wordSize; words = words[wordSize:] {
		dst = append(dst, pcp.PMID(be.Uint32(words)))
	}
	return dst
}

// Names asks for the PMIDs of names, or answers the other three name requests.
type Names struct {
	Names   []string
	Subtree []bool    // empty, or for each name whether it has children
	Code    pcp.Error // how pmcd relays an agent's error; then there are no names
}

// Type implements Message.
func (*Names) Type() Type { return TypeNames }

func (m *Names) encode(e *encoder) {
	size := 0
	for _, name := range m.Names {
		size += len(name) + 1
	}
	e.int(size)
	e.int(len(m.Subtree))
	if m.Code < 0 {
		e.int32(int32(m.Code))
		return
	}
	e.int(len(m.Names))
	for i, name := range m.Names {
		if len(m.Subtree) > 0 {
			e.bool(m.Subtree[i])
		}
		e.string(name)
	}
}

func (m *Names) decode(d *decoder) {
	size, statuses, n := d.int(), d.int(), d.int()
	if n < 0 {
		m.Code = pcp.Error(n)
		return
	}
	if statuses != 0 && statuses != n {
		d.fail("only some names have a status")
	}
	for range d.bound(n, wordSize) {
		if statuses > 0 {
			m.Subtree = append(m.Subtree, d.bool())
		}
		name := d.string()
		m.Names = append(m.Names, name)
		if size <= len(name) {
			d.fail("the names are longer than their stated total")
		}
		size -= len(name) + 1
	}
}

// Children asks for the components directly below a name.
type Children struct {
	WantStatus bool
	Name       string
}

// Type implements Message.
func (*Children) Type() Type { return TypeChildren }

func (m *Children) encode(e *encoder) {
	e.bool(m.WantStatus)
	e.string(m.Name)
}

func (m *Children) decode(d *decoder) { m.WantStatus, m.Name = d.bool(), d.string() }

// Traverse asks for the full names of all metrics at or below a name.
type Traverse struct{ Name string }

// Type implements Message.
func (*Traverse) Type() Type { return TypeTraverse }

func (m *Traverse) encode(e *encoder) {
	e.unused(1)
	e.string(m.Name)
}

func (m *Traverse) decode(d *decoder) {
	d.unused(1)
	m.Name = d.string()
}
