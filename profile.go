package pmda

import (
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A profile says which instances a fetch is to return. It never changes, since
// a late collector may still be reading it. Nil selects everything.
type profile struct {
	otherwise selection
	inDoms    map[pcp.InDomID]selection
}

// A selection is a profile's verdict on the instances of one domain. The zero
// value selects them all.
type selection struct {
	exclude bool
	except  *idSet // nil if there are no exceptions
}

func (s *selection) includes(instance int32) bool {
	if s.except == nil {
		return !s.exclude
	}
	return s.except.has(instance) == s.exclude
}

// An idSet holds small ids, the usual kind, in a bitmap, and the rest in a map.
type idSet struct {
	bits   []uint64
	sparse map[int32]bool
}

func newIDSet(ids []int32) *idSet {
	// Two words for each id keep the memory in proportion to the request.
	s := &idSet{bits: make([]uint64, 2*len(ids))}
	for _, id := range ids {
		if word := uint(id) / 64; word < uint(len(s.bits)) {
			s.bits[word] |= 1 << (uint(id) % 64)
			continue
		}
		if s.sparse == nil {
			s.sparse = map[int32]bool{}
		}
		s.sparse[id] = true
	}
	return s
}

func (s *idSet) has(id int32) bool {
	if word := uint(id) / 64; word < uint(len(s.bits)) {
		return s.bits[word]>>(uint(id)%64)&1 != 0
	}
	return s.sparse[id]
}

func (p *profile) selection(id pcp.InDomID) selection {
	if p == nil || id == pcp.NullInDom {
		return selection{}
	}
	if s, ok := p.inDoms[id]; ok {
		return s
	}
	return p.otherwise
}

func (s *session) setProfile(p pdu.PDU) {
	s.profile = nil
	var m pdu.Profile
	if err := m.Decode(p); err != nil {
		s.logMalformed(err)
		return
	}
	if !m.Exclude && len(m.InDoms) == 0 {
		return
	}
	s.profile = &profile{otherwise: selection{exclude: m.Exclude}, inDoms: map[pcp.InDomID]selection{}}
	for _, entry := range m.InDoms {
		sel := selection{exclude: entry.Exclude}
		if len(entry.Except) > 0 {
			sel.except = newIDSet(entry.Except)
		}
		s.profile.inDoms[entry.InDom] = sel
	}
}
