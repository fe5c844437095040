package decode

import (
	"maps"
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

// firstName is the spare name if the metric has ever had that.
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
	if id, inherited := s.ids.InheritedID(m.sample, name); inherited {
		return name, id, true
	}
	return name, desc.PMID, known
}

// Names leaves each metric the name that it has. Of new ones that clash, the Python
// agent shows the shorter. A derived metric gives way to any other.
func (n pythonNaming) Names(descs []*engine.Desc) (names, usual []string) {
	isLeaf := map[string]bool{} // false for a subtree
	claim := func(m *metric, mayHave bool) {
		if m.placed == "" {
			m.usual = n.firstName(m)
			_, taken := isLeaf[m.usual]
			for parent := range ident.Parents(m.usual) {
				taken = taken || isLeaf[parent]
			}
			if m.placed = m.usual; taken || !mayHave {
				m.placed = m.spareName()
			}
		}
		for parent := range ident.Parents(m.placed) {
			isLeaf[parent] = false
		}
		isLeaf[m.placed] = true
	}
	for _, m := range slices.SortedFunc(maps.Values(n.metrics), func(a, b *metric) int { return slices.Compare(a.rank(), b.rank()) }) {
		claim(m, true)
	}
	for _, d := range descs {
		m := n.metricOf(d)
		if d.Derived { // No archive can hold a name both as a metric and as a subtree.
			_, wasMetric := n.reg.LastDesc(n.fullName(promname.Metric(d.Family)))
			claim(m, !wasMetric)
		}
		names, usual = append(names, m.placed), append(usual, m.usual)
	}
	return names, usual
}

// rank is lower for the metric that wins a clash of names.
func (m *metric) rank() []int {
	switch depth := strings.Count(m.name, "."); {
	case m.placed != "":
		return nil
	case m.fromPython:
		return []int{depth, 0, m.Rank}
	case m.name == m.sample:
		return []int{depth, 1, m.Rank}
	default:
		return []int{depth, 2, m.Rank}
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

// Register pins the metric's id, and gives it an instance domain of its own.
func (n pythonNaming) Register(d *engine.Desc, t shape.Target, register engine.RegisterFunc) (err error) {
	m := n.metricOf(d)
	old, known := n.saved(t.Name)
	id, inherits := n.ids.InheritedID(m.sample, t.Name)
	if inherits = inherits && !d.Derived && t.Name == n.fullName(m.placed); !inherits {
		if id = old.PMID; !known {
			id, err = n.ids.Next(d.Derived)
		}
	}
	var inDom *pmda.InDom
	var marks []string
	if err == nil && t.Shape.Instances {
		inDom, marks, err = n.inDom(m, t.Name, id)
		inDom.Numbered = inDom.Numbered && d.Step == "" // Grafana reads a range from its plain name.
	}
	if err != nil {
		return err
	}
	if inherits || known && n.ids.Has(t.Name, ids.FromPython) {
		marks = append(marks, ids.FromPython)
	}
	if !known || id != old.PMID || shape.Of(old) != t.Shape {
		registry.Of(n.reg).Forget(t.Name, id)
		n.hasNewIDs = true
	}
	help := d.Help
	if d.Derived {
		help = strings.TrimPrefix(help, " : ") // The histogram has none.
	}
	if err = n.reg.SetClusterLabels(id.Cluster(), n.labels); err == nil {
		err = register(pmda.Metric{Help: help, Labels: d.Labels, ID: pmda.FixedID(id.Cluster(), id.Item())}, inDom)
	}
	if err == nil {
		n.ids.SetMarks(t.Name, marks...)
	}
	return err
}

// inDom returns the instance domain of m under a full name and an id. Where the source
// names the instances, the first document decides for good whether they are numbered.
func (s *Source) inDom(m *metric, name string, id pcp.PMID) (d *pmda.InDom, marks []string, err error) {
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
