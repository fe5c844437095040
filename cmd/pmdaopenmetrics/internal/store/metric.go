package store

import (
	"strings"
	"unicode/utf8"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/pcp"
)

// A Metric is all the samples of one name, for as long as its description stays the same.
type Metric struct {
	Sample string // the name in the document
	Description
	Labels pcp.Labels      // of the metric, from its first sample
	Python ids.PythonTable // the Python agent's instances

	// Samples are those of the latest document, in its order, and Kinds sums them up.
	Samples []*Sample
	Kinds   Kinds

	instances map[string]*Sample
	unusual   map[string]bool // the Python agent's instances that it may have named otherwise than we would
	comments  uint64          // the sum of the comments before its first sample
	seen      generation
	reported  Kinds
}

// Kinds is a set of kinds of sample.
type Kinds uint8

// The kinds of sample.
const (
	Bare     Kinds = 1 << iota // it has no instance name
	Optional                   // it is Bare, but has optional labels
	Named                      // it has labels that name an instance
	NotGiven                   // it is Named, but has neither an instname nor an instance label
)

// Bare returns the latest document's sample without an instance name, or nil.
func (m *Metric) Bare() *Sample {
	if sample := m.instances[""]; sample != nil && sample.valued == m.seen {
		return sample
	}
	return nil
}

// instance returns the sample for a series, and its kind.
func (m *Metric) instance(s parsedSeries) (*Sample, Kinds) {
	name, kind := "", Bare
	switch {
	case m.Desc.Singular:
	case len(s.naming) > 0:
		name, kind = m.instanceName(s.naming)
	case len(s.optional) > 0:
		kind |= Optional
	}
	sample := m.instances[name]
	if sample == nil {
		sample = &Sample{Instance: name}
		m.instances[name] = sample
	}
	return sample, kind
}

func (m *Metric) instanceName(labels []promname.Label) (name string, kind Kinds) {
	kind = Named
	if m.Desc.Explicit {
		switch python, given := naming.PythonGivenInstance(labels); {
		case !given:
			kind |= NotGiven
		case python == "" && m.unusual[""]:
			return "", kind
		}
		name = naming.GivenInstance(labels)
	}
	if name == "" {
		name = naming.Instance(labels)
	}
	return m.pythonSpelling(name), kind
}

// carryOver takes the instances that the Python agent knew.
func (m *Metric) carryOver(numbers *ids.Source) error {
	slot, err := numbers.Slot(m.Sample)
	if err != nil {
		return err
	}
	if m.Python, err = numbers.PythonInstances(slot); err != nil {
		return err
	}
	for _, name := range m.Python.Names {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || r >= utf8.RuneSelf }) {
			if m.unusual == nil {
				m.unusual = map[string]bool{}
			}
			m.unusual[name] = true
		}
	}
	return nil
}

// pythonSpelling keeps the name, and so the id, of an instance whose
// backslashes the Python agent doubled or whose UTF-8 it read as Latin-1.
func (m *Metric) pythonSpelling(name string) string {
	if m.unusual == nil {
		return name
	}
	doubled := strings.ReplaceAll(name, `\`, `\\`)
	for _, spelling := range [...]string{name, doubled, expo.Latin1(name), expo.Latin1(doubled)} {
		if m.unusual[spelling] {
			return spelling
		}
	}
	return name
}
