package pmda

import (
	"github.com/pmdago/pmda/internal/pdu"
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
	except  map[int32]bool
}

func (s *selection) includes(instance int32) bool {
	if s.except == nil {
		return !s.exclude
	}
	return s.except[instance] == s.exclude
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
			sel.except = make(map[int32]bool, len(entry.Except))
		}
		for _, instance := range entry.Except {
			sel.except[instance] = true
		}
		s.profile.inDoms[entry.InDom] = sel
	}
}
