package decode

import (
	"slices"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

// A pythonNaming is the engine.Naming that gives the names and ids of the Python agent.
type pythonNaming struct{ *Source }

// metricOf returns the metric that d describes, or one that stands for a derived metric.
func (s *Source) metricOf(d *engine.Desc) *metric {
	if d.Derived {
		return &metric{sample: d.Family + d.Suffix, name: promname.Metric(d.Family) + d.Suffix}
	}
	return s.metrics[d.Family+d.Suffix]
}

func (m *metric) spareName() string { return promname.Fallback(m.sample) }

func (s *Source) fullName(name string) string { return s.ids.Prefix + "." + name }

// saved returns the descriptor that a full name last had in this source.
func (s *Source) saved(name string) (pcp.Desc, bool) {
	desc, known := s.reg.LastDesc(name)
	desc.PMID = pcp.NewPMID(0, desc.PMID.Cluster(), desc.PMID.Item())
	return desc, known && s.ids.Owns(name, desc.PMID)
}

// FirstName is the spare name if the metric has ever had that.
func (n pythonNaming) FirstName(d *engine.Desc) string { return n.firstName(n.metricOf(d)) }

func (s *Source) firstName(m *metric) string {
	if _, hadSpare := s.saved(s.fullName(m.spareName())); hadSpare {
		return m.spareName()
	}
	return m.name
}

// earlierID returns the full name and the id under which m's instances have been served, by either agent.
func (s *Source) earlierID(m *metric) (name string, id pcp.PMID, known bool) {
	name = s.fullName(s.firstName(m))
	desc, known := s.saved(name)
	if known && desc.InDom == pcp.NullInDom {
		labelled := shape.Of(desc)
		labelled.Instances = true
		if second, known := s.saved(shape.SecondName(name, labelled)); known {
			return shape.SecondName(name, labelled), second.PMID, true
		}
	}
	if id, carried := s.ids.CarriedID(m.sample, name); carried {
		return name, id, true
	}
	return name, desc.PMID, known
}

func (s *Source) isCarried(m *metric) bool {
	_, listed := s.ids.PythonID(m.sample)
	return listed || s.ids.Has(s.fullName(s.firstName(m)), ids.Carried)
}

// Names leaves each metric the name that it has. Of new ones that clash, the Python
// agent shows the shorter. A derived metric gives way to any other.
func (n pythonNaming) Names(descs []*engine.Desc, wasServed func(string) bool) []string {
	metrics := make([]*metric, len(descs))
	var samples []*metric
	for i, d := range descs {
		if metrics[i] = n.metricOf(d); !d.Derived {
			samples = append(samples, metrics[i])
		}
	}
	slices.SortStableFunc(samples, func(a, b *metric) int { return slices.Compare(a.rank(), b.rank()) })
	isLeaf := map[string]bool{} // false for a subtree
	claim := func(m *metric, mayHave bool) {
		if m.placed == "" {
			m.placed = n.firstName(m)
			_, taken := isLeaf[m.placed]
			for parent := range ident.Parents(m.placed) {
				taken = taken || isLeaf[parent]
			}
			if taken || !mayHave {
				m.placed = m.spareName()
			}
		}
		for parent := range ident.Parents(m.placed) {
			isLeaf[parent] = false
		}
		isLeaf[m.placed] = true
	}
	for _, m := range samples {
		claim(m, true)
	}
	names := make([]string, len(descs))
	for i, m := range metrics {
		if descs[i].Derived { // No archive can hold a name both as a metric and as a subtree.
			claim(m, !wasServed(promname.Metric(descs[i].Family)))
		}
		names[i] = m.placed
	}
	return names
}

// rank is lower for the metric that wins a clash of names.
func (m *metric) rank() []int {
	switch depth := strings.Count(m.name, "."); {
	case m.placed != "":
		return nil
	case m.carried:
		return []int{depth, 0}
	case m.name == m.sample:
		return []int{depth, 1}
	default:
		return []int{depth, 2}
	}
}

// GiveWay implements engine.Naming.
func (n pythonNaming) GiveWay(d *engine.Desc) string {
	m := n.metricOf(d)
	m.placed = m.spareName()
	return m.placed
}

// Plan holds a metric to its old descriptor, except where that was a guess or the user accepts a change.
func (n pythonNaming) Plan(d *engine.Desc, name string, offered shape.Shape) shape.Plan {
	m := n.metricOf(d)
	old, known := n.saved(name)
	switch known = known && !m.accepted; {
	case known && n.ids.Has(name, ids.Guessed): // All that is certain is a lack of instances.
		old.Type, old.Sem, old.Units = offered.Type, offered.Sem, offered.Units
		known = old.InDom == pcp.NullInDom
	case known && m.guessed && old.Type == offered.Type:
		offered.Sem, offered.Units = old.Sem, old.Units
	}
	offered.Instances = offered.Instances || m.hasInstances && !known
	return shape.Place(func(candidate string) (pcp.Desc, bool) {
		if candidate == name {
			return old, known
		}
		return n.saved(candidate)
	}, name, offered)
}

// Declare pins the metric's id, and gives it an instance domain of its own.
func (n pythonNaming) Declare(d *engine.Desc, t shape.Target) (declared engine.Declaration, err error) {
	m := n.metricOf(d)
	old, known := n.saved(t.Name)
	id, isPythons := old.PMID, false
	if carriedID, ok := n.ids.CarriedID(m.sample, t.Name); ok && !d.Derived && t.Name == n.fullName(m.placed) {
		id, isPythons = carriedID, true
	} else if !known {
		if id, err = n.ids.Next(d.Derived); err != nil {
			return declared, err
		}
	}
	var marks []ids.Mark
	if isPythons || known && n.ids.Has(t.Name, ids.Carried) {
		marks = append(marks, ids.Carried)
	}
	if t.Shape.Instances {
		var mark []ids.Mark
		if declared.InDom, mark, err = n.inDom(m, t.Name, id); err != nil {
			return declared, err
		}
		marks = append(marks, mark...)
		declared.InDom.Numbered = declared.InDom.Numbered && d.Step == "" // Grafana reads a range from its plain name.
	}
	isNew := !known || id != old.PMID || shape.Of(old) != t.Shape
	if isNew {
		registry.Of(n.reg).Forget(t.Name, id)
	}
	declared.Metric = pmda.Metric{Help: d.Help, Labels: d.Labels, ID: pmda.FixedID(id.Cluster(), id.Item())}
	if d.Derived {
		declared.Metric.Help = strings.TrimPrefix(d.Help, " : ") // The histogram has none.
	}
	declared.Registered = func() {
		if n.ids.SetMarks(t.Name, marks...); isNew {
			n.ids.Changed()
		}
	}
	return declared, n.reg.SetClusterLabels(id.Cluster(), n.labels)
}

// inDom returns the instance domain of m under a full name and an id. Where the source
// names the instances, the first document decides for good whether they are numbered.
func (s *Source) inDom(m *metric, name string, id pcp.PMID) (d *pmda.InDom, marks []ids.Mark, err error) {
	d = &pmda.InDom{
		Name: name, Labels: pcp.Labels{pcp.NewLabel("source", s.ids.Name)}, Serial: pmda.FixedSerial(python.Serial(id)),
		Numbered: true, Verbatim: true, Expire: s.ids.Expire,
	}
	numbered := m.notGiven
	if pythonID, ok := s.ids.PythonID(m.sample); ok && pythonID == id {
		var wasNumbered bool
		d.Seed, wasNumbered, err = s.ids.Python.Instances(id)
		numbered = numbered || wasNumbered
	}
	switch {
	case !m.stated.Explicit:
	case s.ids.Has(name, ids.Numbered), numbered && !s.ids.Has(name, ids.Given):
		marks = append(marks, ids.Numbered)
	default:
		marks, d.Numbered = append(marks, ids.Given), false
	}
	return d, marks, err
}
