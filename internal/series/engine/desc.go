package engine

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// A Desc describes one PCP metric, as the other system has it.
type Desc struct {
	// Family and Suffix make up the name, as the other system spells it. The
	// metrics of a family share an instance domain, so that clients can divide a
	// sum by a count.
	Family, Suffix string

	// Variant tells apart families that may have the same name.
	Variant string

	// Step is the label that tells the buckets or quantiles of one series apart, if
	// the metric has those. It then has an instance domain of its own.
	Step string

	// Spare says that the usual name belongs to another family, even while that
	// one is absent.
	Spare bool

	// Derived says that the other system has no such metric, so it gives way to any that it has.
	Derived bool

	// PerProcess is that of [pmda.Metric].
	PerProcess bool

	// Rank puts metrics in order, before their names do.
	Rank int

	// Instances says that the metric has them even while its only series has no labels.
	Instances bool

	Type   pcp.Type
	Sem    pcp.Sem
	Units  pcp.Units
	Help   string
	Labels pcp.Labels
}

// The values of Desc.Step.
const (
	Bound    = "le"
	Quantile = "quantile"
	ranges   = "range"
)

// An Identity is what makes a metric the same one over time.
type Identity struct{ family, suffix, variant string }

// Identity returns that of d.
func (d *Desc) Identity() Identity { return Identity{d.Family, d.Suffix, d.Variant} }

func (id Identity) name() string { return id.family + id.suffix }

// Shape returns the part of d that a descriptor shows.
func (d *Desc) Shape() shape.Shape {
	return shape.Shape{Type: d.Type, Sem: cmp.Or(d.Sem, pcp.Instant), Units: d.Units, Instances: d.Instances || d.Step != ""}
}

func (d *Desc) equal(other *Desc) bool {
	return d.Shape() == other.Shape() && d.Step == other.Step && d.Help == other.Help && slices.Equal(d.Labels, other.Labels)
}

// InDom returns text that is the same for the metrics that share an instance
// domain. Serials are hashed from it, so it must never change.
func (d *Desc) InDom() string { return strconv.Quote(d.Family) + "/" + d.Variant + "/" + d.Step }

// InDomHelp returns the help text of d's instance domain.
func (d *Desc) InDomHelp() string { return "series of " + labelset.Shorten(d.Family) }

// Declaration returns what to register for d, without a name, if it is served
// as name. The error says why it has no labels.
func (d *Desc) Declaration(name string) (pmda.Metric, error) {
	m := pmda.Metric{Help: labelset.CutHelp(d.Help), Sem: d.Sem, Units: d.Units, Labels: d.Labels, PerProcess: d.PerProcess}
	if original := d.Identity().name(); name != original {
		m.Labels = append(slices.Clip(m.Labels), pcp.NewLabel("original_name", labelset.Shorten(original)).Optional())
	}
	err := m.Labels.Validate()
	if err != nil {
		m.Labels = nil
	}
	return m, err
}

// partOf returns the description of a part of the histogram whose count d describes.
// The units are those of the observations.
func (d *Desc) partOf(p histogram.Part, units pcp.Units) Desc {
	part := *d
	part.Suffix, part.Type, part.Sem, part.Units, part.Help = p.Suffix, p.Type, p.Sem, p.Units(units), p.Help(d.Help)
	part.Derived, part.Instances = true, d.Instances && p.Kind == histogram.Percentile
	if p.Kind == histogram.AllBucket {
		part.Step = ranges
	}
	return part
}
