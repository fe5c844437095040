// Package bridge serves, below a pmda.Tree, metrics that a program already
// keeps for another monitoring system. It holds what prombridge, otelbridge and
// runtimebridge share.
//
// An embedded agent often cannot write PCP's state directory. So names and ids
// follow from the data alone, and not from the order in which it arrived.
package bridge

import (
	"iter"
	"math"
	"strconv"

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

	Help   string
	Sem    pcp.Sem
	Units  pcp.Units
	Labels pcp.Labels

	// Singular says that there is exactly one series, and that it has no labels.
	Singular bool

	typ     pcp.Type
	step    string           // the label that Steps adds
	samples iter.Seq[sample] // lazy, since most fetches want few metrics
}

// A sample is one value. Its labels are valid until the next sample.
type sample struct {
	labels []Label
	value  pcp.Value
}

// Number is the set of types that are served.
type Number interface{ int64 | uint64 | float64 }

// Series are the points of one family. They are read after the reading has
// returned, from any goroutine, and so must never change.
type Series[P any] struct {
	Points []P

	// Labels appends a point's labels to an empty slice, in an order that depends
	// only on the set.
	Labels func([]Label, P) []Label
}

// Values returns m with a sample for each point.
func Values[P any, N Number](m Metric, s Series[P], value func(P) N) Metric {
	m.typ = pcp.TypeOf[N]()
	m.samples = func(yield func(sample) bool) {
		var labels []Label
		for _, p := range s.Points {
			labels = s.Labels(labels[:0], p)
			if !yield(sample{labels, pcp.ValueOf(value(p))}) {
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
	m.samples = func(yield func(sample) bool) {
		var labels []Label
		for _, p := range s.Points {
			labels = append(s.Labels(labels[:0], p), Label{Name: label})
			for _, step := range steps(p) {
				labels[len(labels)-1].Value = strconv.FormatFloat(step.At, 'g', -1, 64)
				if !yield(sample{labels, pcp.ValueOf(step.Value)}) {
					return
				}
			}
		}
	}
	return m
}

// Accumulate turns the counts of single buckets into steps. A count beyond the
// last of the upper bounds reaches to infinity.
func Accumulate(bounds []float64, counts []uint64) []Step[uint64] {
	steps := make([]Step[uint64], 0, len(counts))
	var total uint64
	for i, count := range counts {
		total += count
		if i < len(bounds) && !math.IsInf(bounds[i], 1) {
			steps = append(steps, Step[uint64]{bounds[i], total})
		}
	}
	return append(steps, Step[uint64]{math.Inf(1), total})
}

// An identity is what makes a metric the same one from reading to reading.
type identity struct{ name, variant string }

func (m *Metric) identity() identity { return identity{m.Family + m.Suffix, m.Variant} }

// A shape is the part of a metric that its descriptor shows.
type shape struct {
	typ   pcp.Type
	sem   pcp.Sem
	units pcp.Units
	inDom string // "" for none
}

func (m *Metric) shape() shape {
	s := shape{typ: m.typ, sem: m.Sem, units: m.Units}
	if !m.Singular {
		// Serials are hashed from this text, so it must never change.
		s.inDom = strconv.Quote(m.Family) + "/" + m.Variant + "/" + m.step
	}
	return s
}
