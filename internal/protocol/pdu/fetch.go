package pdu

import "github.com/pmdago/pmda/pcp"

// Fetch asks for the values of metrics.
type Fetch struct {
	Slot  int32
	PMIDs []pcp.PMID
}

// Type implements Message.
func (*Fetch) Type() Type { return TypeFetch }

func (m *Fetch) encode(e *encoder) {
	e.int32(m.Slot)
	e.unused(2)
	e.pmids(m.PMIDs)
}

func (m *Fetch) decode(d *decoder) {
	m.Slot = d.int32()
	d.unused(2)
	m.PMIDs = d.pmids(m.PMIDs[:0])
}

// Decode parses the fetch request p into m, reusing m's memory.
func (m *Fetch) Decode(p PDU) error {
	d := newDecoder(p)
	m.decode(&d)
	return d.finish()
}

// Profile says which instances the following fetches are to return.
type Profile struct {
	Slot    int32
	Exclude bool // the state of instance domains that have no entry
	InDoms  []InDomProfile
}

// An InDomProfile includes or excludes all instances of a domain but some.
type InDomProfile struct {
	InDom   pcp.InDomID
	Exclude bool
	Except  []int32
}

// Type implements Message.
func (*Profile) Type() Type { return TypeProfile }

func (m *Profile) encode(e *encoder) {
	e.int32(m.Slot)
	e.bool(m.Exclude)
	e.int(len(m.InDoms))
	e.unused(1)
	for _, entry := range m.InDoms {
		e.uint32(uint32(entry.InDom))
		e.bool(entry.Exclude)
		e.int(len(entry.Except))
		e.unused(1)
	}
	for _, entry := range m.InDoms {
		for _, id := range entry.Except {
			e.int32(id)
		}
	}
}

func (m *Profile) decode(d *decoder) {
	const entrySize = 4 * wordSize
	m.Slot, m.Exclude, m.InDoms = d.int32(), d.bool(), nil
	n := d.int()
	d.unused(1)
	// The lists of ids follow the last entry.
	entries := decoder{rest: d.take(d.bound(n, entrySize) * entrySize)}
	for len(entries.rest) > 0 {
		entry := InDomProfile{InDom: pcp.InDomID(entries.uint32()), Exclude: entries.bool()}
		for range d.bound(entries.int(), wordSize) {
			entry.Except = append(entry.Except, d.int32())
		}
		entries.unused(1)
		m.InDoms = append(m.InDoms, entry)
	}
}

// Decode parses the profile p into m. The usual, empty one allocates nothing.
func (m *Profile) Decode(p PDU) error {
	d := newDecoder(p)
	m.decode(&d)
	return d.finish()
}
