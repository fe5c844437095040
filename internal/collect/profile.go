package collect

import (
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Profile says which instances a fetch is to return. It never changes, since
// a late collector may still be reading it. Nil selects everything.
type Profile struct {
	otherwise Selection
	inDoms    map[pcp.InDomID]Selection
}

// A Selection is the instances of one domain that a profile selects. The zero
// value selects them all.
type Selection struct {
	exclude bool
	except  *idSet // nil if there are no exceptions
}

// Uniform reports whether all instances are treated alike, and if so, whether
// they are selected.
func (s *Selection) Uniform() (uniform, selected bool) { return s.except == nil, !s.exclude }

// Includes reports whether an instance is selected.
func (s *Selection) Includes(instance int32) bool {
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

// Selection returns what p selects of one instance domain.
func (p *Profile) Selection(id pcp.InDomID) Selection {
	if p == nil || id == pcp.NullInDom {
		return Selection{}
	}
	if s, ok := p.inDoms[id]; ok {
		return s
	}
	return p.otherwise
}

// DecodeProfile returns the profile in a PDU. The usual one selects everything,
// and is nil.
func DecodeProfile(p pdu.PDU) (*Profile, error) {
	var m pdu.Profile
	if err := m.Decode(p); err != nil || !m.Exclude && len(m.InDoms) == 0 {
		return nil, err
	}
	profile := &Profile{otherwise: Selection{exclude: m.Exclude}, inDoms: map[pcp.InDomID]Selection{}}
	for _, entry := range m.InDoms {
		s := Selection{exclude: entry.Exclude}
		if len(entry.Except) > 0 {
			s.except = newIDSet(entry.Except)
		}
		profile.inDoms[entry.InDom] = s
	}
	return profile, nil
}
