package services

import (
	"sync/atomic"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// A pushedSource is the [Source] of a [Pushed].
type pushedSource struct {
	Receiver
	service   string
	set       *engine.Set
	labels    atomic.Pointer[pcp.Labels]
	described atomic.Uint64 // the set's version, or 0 if the labels have changed since

	// The process's lock guards the fields below.
	lastID  pcp.PMID
	ids     map[engine.Identity]pcp.PMID
	metrics map[pcp.PMID]*pushedMetric
	inDoms  map[pcp.InDomID]*engine.Metric // the first of each
}

type pushedMetric struct {
	*engine.Metric
	vector pdu.Vector // of the last fetch
}

func (p *Process) isPushed() bool {
	_, is := p.source.(*pushedSource)
	return is
}

func (s *pushedSource) hasChanged() bool { return s.described.Load() != s.set.Version() }

// Describe gives each metric the id that it had in the last description, if any.
func (s *pushedSource) Describe(Call) (*pdu.Description, error) {
	if !s.hasChanged() {
		return nil, nil //nolint:nilnil // The interface gives nil for "unchanged".
	}
	list, version := s.set.List()
	s.described.Store(version)
	descs := make([]*engine.Desc, len(list))
	for i, l := range list {
		descs[i] = &l.Desc
	}
	d, known := &pdu.Description{Labels: *s.labels.Load()}, s.ids
	s.ids, s.metrics, s.inDoms = map[engine.Identity]pcp.PMID{}, map[pcp.PMID]*pushedMetric{}, map[pcp.InDomID]*engine.Metric{}
	for i, name := range s.Names(descs) {
		m := list[i].Metric
		id, isKnown := known[m.Identity()]
		if !isKnown {
			s.lastID++
			id = s.lastID
		}
		if s.ids[m.Identity()] = id; name != "" {
			s.metrics[id] = &pushedMetric{Metric: m}
			s.describe(d, m, name, id)
		}
	}
	return d, nil
}

func (s *pushedSource) describe(d *pdu.Description, m *engine.Metric, name string, id pcp.PMID) {
	declared, err := m.Declaration(name)
	if err != nil {
		s.Tell("the labels of " + name + " are left out: " + err.Error())
	}
	shape := m.Shape()
	desc := pcp.Desc{PMID: id, Type: shape.Type, Sem: shape.Sem, Units: shape.Units, InDom: pcp.NullInDom}
	if shape.Instances {
		desc.InDom = s.inDomOf(d, m)
	}
	d.Metrics = append(d.Metrics, pdu.MetricDescription{Name: name, Desc: desc, Help: declared.Help, Labels: declared.Labels})
}

// inDomOf returns the id that a bridge would give the metric's domain, unless another family has that.
func (s *pushedSource) inDomOf(d *pdu.Description, m *engine.Metric) pcp.InDomID {
	for text := s.service + "/" + m.InDom(); ; text += "+" {
		id := pcp.NewInDomID(0, catalog.HashedSerial(text))
		if s.inDoms[id] == nil {
			s.inDoms[id], d.InDoms = m, append(d.InDoms, pdu.InDomDescription{ID: id, Help: m.InDomHelp()})
		}
		if s.inDoms[id].InDom() == m.InDom() {
			return id
		}
	}
}

// declared tells the receiver what has become of the last description. The view may be nil.
func (s *pushedSource) declared(v *view) {
	taken := make(map[engine.Identity]bool, len(s.ids))
	for identity, id := range s.ids {
		taken[identity] = v != nil && v.byOwnID[id] != nil
	}
	s.Declared(taken)
}

func (*pushedSource) Store(Call, []pcp.Sample) error { return pcp.ErrPermission }
