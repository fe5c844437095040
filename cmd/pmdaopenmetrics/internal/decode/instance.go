package decode

import (
	"slices"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/instcache"
)

func isEmpty(l promname.Label) bool    { return l.Value == "" }
func isInstname(l promname.Label) bool { return l.Name == "instname" }

// insert returns the row of a series whose spelling is new.
func (d *Document) insert(m *metric, spelling []byte, series *parsedSeries) (*engine.Row, error) {
	name, labels := "", series.naming
	if !m.stated.Singular {
		var err error
		if name, labels, err = d.instance(m, labels); err != nil {
			return nil, fatalError{err}
		}
		m.hasInstances = m.hasInstances || len(labels) == 0 && len(series.optional) > 0
	}
	return d.w.Insert(m.Metric, spelling, packed.Pack(name, promname.Labels(slices.DeleteFunc(labels, isInstname), series.optional)))
}

// instance returns the name of the instance with some labels, and the labels that it keeps.
//
// An empty label is no label, as in Prometheus. But an instance that has a saved id under
// another spelling, from the Python agent or an earlier release, keeps that name.
func (d *Document) instance(m *metric, all []promname.Label) (name string, labels []promname.Label, err error) {
	labels = all
	if slices.ContainsFunc(all, isEmpty) {
		labels = slices.DeleteFunc(slices.Clone(all), isEmpty)
	}
	name, spellings := m.spellings(all, labels)
	if kept, ok := m.respelled[name]; ok {
		return kept, all, nil
	}
	for _, spelling := range spellings {
		switch saved, err := d.source.hasInstance(m, spelling); {
		case err != nil:
			return "", nil, err
		case !saved:
			continue
		case spelling == name && name != "":
			return name, labels, nil
		case m.respelled == nil:
			m.respelled = map[string]string{}
		}
		m.respelled[name], m.hasInstances = spelling, true
		return spelling, all, nil
	}
	return name, labels, nil
}

// spellings returns an instance's usual name. If it may have had others, it also returns
// all of them in the order of preference. Of all its labels, those in set are not empty.
func (m *metric) spellings(all, set []promname.Label) (usual string, spellings []string) {
	if m.stated.Explicit {
		var strongest *promname.Label
		usual, strongest = naming.GivenInstance(all)
		m.notGiven = m.notGiven || strongest == nil && len(set) > 0
		if m.carried && strongest != nil && isEmpty(*strongest) {
			spellings = []string{""} // The Python agent takes that for a name too.
		}
	}
	full := usual
	if usual == "" {
		usual = naming.Instance(set)
		if full = usual; len(set) < len(all) {
			full = naming.Instance(all)
		}
	}
	var pythons []string
	if m.carried {
		pythons = python.Spellings(full)
	}
	if full != usual || pythons != nil {
		spellings = append(append(spellings, usual, full), pythons...)
	}
	return usual, spellings
}

// hasInstance reports whether an instance of m has a saved id, or one from the Python agent.
func (s *Source) hasInstance(m *metric, instance string) (bool, error) {
	if m.earlier == nil {
		name, id, known := s.earlierID(m)
		if !known {
			return false, nil
		}
		d, _, err := s.inDom(m, name, id)
		if err != nil {
			return false, err
		}
		m.earlier = instcache.New(s.ids.Dir, instcache.Options{
			Domain: s.ids.Domain, Serial: python.Serial(id), Name: name, Expire: d.Expire, Numbered: d.Numbered, Verbatim: d.Verbatim, Seed: d.Seed,
		})
	}
	return m.earlier.Knows(instance), nil
}
