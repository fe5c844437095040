package decode

import (
	"cmp"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A parsedSeries has in Labels only those that name its instance.
type parsedSeries struct {
	expo.Series
	optional   []promname.Label
	labelBytes int // in the names and values of both kinds
}

// parse is Parse with the labels filtered.
func (p *parsedSeries) parse(line []byte, rules *config.Rules) (length int, err error) {
	if length, err = p.Parse(line); err != nil {
		return 0, err
	}
	all := p.Labels
	p.Labels, p.optional, p.labelBytes = all[:0], p.optional[:0], 0
	for _, l := range all {
		switch action, err := rules.Label(l.Name); {
		case err != nil:
			return 0, err
		case action == config.Exclude:
			continue
		case action == config.Optional:
			p.optional = append(p.optional, l)
		default:
			p.Labels = append(p.Labels, l)
		}
		p.labelBytes += len(l.Name) + len(l.Value)
	}
	return length, nil
}

// instanceName returns "key:value key:value" for sorted labels.
func instanceName(labels []promname.Label) string {
	name := make([]byte, 0, 256)
	for _, l := range labels {
		name = append(append(append(append(name, ' '), l.Name...), ':'), l.Value...)
	}
	return string(name[min(len(name), 1):])
}

// labelNamed returns the value of a label, and whether it is there.
func labelNamed(labels []promname.Label, name string) (value string, found bool) {
	if i := slices.IndexFunc(labels, func(l promname.Label) bool { return l.Name == name }); i >= 0 {
		return labels[i].Value, true
	}
	return "", false
}

func isEmpty(l promname.Label) bool    { return l.Value == "" }
func isInstname(l promname.Label) bool { return l.Name == "instname" }

// insert returns the row of d.series, whose spelling is new.
func (d *Document) insert(m *metric, spelling []byte) (*engine.Row, error) {
	name, labels, optional := "", d.series.Labels, d.series.optional
	if !m.stated.Singular {
		var err error
		if name, labels, err = d.instance(m, labels); err != nil {
			return nil, fatalError{err}
		}
		m.hasInstances = m.hasInstances || len(labels) == 0 && len(optional) > 0
	}
	var room [16]pcp.Label
	return d.w.Insert(m.Metric, spelling, packed.Pack(name, promname.AppendLabels(room[:0], slices.DeleteFunc(labels, isInstname), optional)))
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
	if m.stated.Explicit { // A source that knows PCP may name the instance.
		instname, hasInstname := labelNamed(all, "instname")
		instance, hasInstance := labelNamed(all, "instance")
		usual, m.notGiven = cmp.Or(instname, instance), m.notGiven || !hasInstname && !hasInstance && len(set) > 0
		if m.fromPython && instname == "" && (hasInstname || hasInstance && instance == "") {
			spellings = []string{""} // The Python agent takes an empty label for a name too.
		}
	}
	full := usual
	if usual == "" {
		usual = instanceName(set)
		if full = usual; len(set) < len(all) {
			full = instanceName(all)
		}
	}
	var pythons []string
	if m.fromPython {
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
