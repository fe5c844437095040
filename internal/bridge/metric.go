// Package bridge serves, below a pmda.Tree, metrics that a program already
// keeps for another monitoring system. It holds what prombridge, otelbridge and
// runtimebridge share, and the rules for names that the hub's OTLP door shares
// with them.
//
// An embedded agent often cannot write PCP's state directory. So names and ids
// follow from the data alone, and not from the order in which it arrived.
package bridge

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

// A Metric is one PCP metric as one reading found it. [Values] and [Steps] give
// it its type and samples.
type Metric struct {
	// Family and Suffix make up the name, as the other system spells it. The
	// metrics of a family share an instance domain, so that clients can divide a
	// sum by a count.
	Family, Suffix string

	// Variant tells apart families that may have the same name.
	Variant string

	// Spare says that the usual name belongs to another family, even while that
	// one is absent.
	Spare bool

	Help   string
	Sem    pcp.Sem
	Units  pcp.Units
	Labels pcp.Labels

	// Singular says that there is exactly one series, and that it has no labels.
	Singular bool

	typ     pcp.Type
	step    string           // the label that Steps adds
	samples iter.Seq[Sample] // lazy, since most fetches want few metrics
}

// A Sample is one value. Its labels are valid until the next sample.
type Sample struct {
	Labels []Label
	Value  pcp.Value
}

// Number is the set of types that are served.
type Number interface{ int64 | uint64 | float64 }

// Series are the points of one family.
type Series[P any] struct {
	// Points is called after the reading has returned, from any goroutine.
	Points iter.Seq[P]

	// Labels appends a point's labels to an empty slice, in an order that depends
	// only on the set.
	Labels func([]Label, P) []Label
}

// Values returns m with a sample for each point.
func Values[P any, N Number](m Metric, s Series[P], value func(P) N) Metric {
	m.typ = pcp.TypeOf[N]()
	m.samples = func(yield func(Sample) bool) {
		var labels []Label
		for p := range s.Points {
			labels = s.Labels(labels[:0], p)
			if !yield(Sample{labels, pcp.ValueOf(value(p))}) {
				return
			}
		}
	}
	return m
}

// A Step is a bucket's upper bound with the count up to there, or a quantile
// with its value.
type Step[N Number] struct {
	At    float64
	Value N
}

// The labels that tell the steps of a series apart.
const (
	Bound    = "le"
	Quantile = "quantile"
)

// Steps returns m with a sample for each step of each point. label is [Bound]
// or [Quantile].
func Steps[P any, N Number](m Metric, s Series[P], label string, steps func(P) []Step[N]) Metric {
	m.typ, m.step, m.Singular = pcp.TypeOf[N](), label, false
	m.samples = func(yield func(Sample) bool) {
		var labels []Label
		for p := range s.Points {
			labels = append(s.Labels(labels[:0], p), Label{Name: label})
			for _, step := range steps(p) {
				labels[len(labels)-1].Value = strconv.FormatFloat(step.At, 'g', -1, 64)
				if !yield(Sample{labels, pcp.ValueOf(step.Value)}) {
					return
				}
			}
		}
	}
	return m
}

// Accumulate turns the counts of single buckets into steps. A count beyond the
// last of the upper bounds reaches to infinity, as do those of all observations
// that are in no bucket.
func Accumulate(bounds []float64, counts []uint64, all uint64) []Step[uint64] {
	steps := make([]Step[uint64], 0, len(counts)+1)
	var total uint64
	for i, count := range counts {
		total += count
		if i < len(bounds) && !math.IsInf(bounds[i], 1) {
			steps = append(steps, Step[uint64]{bounds[i], total})
		}
	}
	return append(steps, Step[uint64]{math.Inf(1), max(total, all)})
}

// An identity is what makes a metric the same one from reading to reading.
type identity struct{ name, variant string }

func (m *Metric) identity() identity { return identity{m.Family + m.Suffix, m.Variant} }

// Shape returns the part of m that its descriptor shows.
func (m *Metric) Shape() shape.Shape {
	return shape.Shape{Type: m.typ, Sem: cmp.Or(m.Sem, pcp.Instant), Units: m.Units, Instances: !m.Singular}
}

// InDom returns text that is the same for the metrics that share an instance
// domain. Serials are hashed from it, so it must never change.
func (m *Metric) InDom() string { return strconv.Quote(m.Family) + "/" + m.Variant + "/" + m.step }

// InDomHelp returns the help text of m's instance domain.
func (m *Metric) InDomHelp() string { return "series of " + Shorten(m.Family) }

// Samples returns the values of m.
func (m *Metric) Samples() iter.Seq[Sample] { return m.samples }

// Declaration returns what to register for m, without a name, if it is served
// as name. The error says why it has no labels.
func (m *Metric) Declaration(name string) (pmda.Metric, error) {
	d := pmda.Metric{Help: CutHelp(m.Help), Sem: m.Sem, Units: m.Units, Labels: m.Labels}
	if original := m.identity().name; name != original {
		d.Labels = append(slices.Clip(d.Labels), pcp.NewLabel("original_name", Shorten(original)).Optional())
	}
	err := d.Labels.Validate()
	if err != nil {
		d.Labels = nil
	}
	return d, err
}

// SameDeclaration reports whether m and other differ in their samples alone.
func (m *Metric) SameDeclaration(other *Metric) bool {
	return m.Family == other.Family && m.Suffix == other.Suffix && m.Variant == other.Variant && m.step == other.step &&
		m.Shape() == other.Shape() && m.Help == other.Help && slices.Equal(m.Labels, other.Labels)
}
