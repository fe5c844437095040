// Package otel decides the names, descriptors, instances and labels that
// OpenTelemetry's metrics have in PCP. otelbridge and the hub's OTLP receiver both
// use it, so an instrument is served alike whether it is read or pushed.
package otel

import (
	"iter"
	"strings"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
)

// A Kind is a type of aggregation. Ids are hashed from these names, so they
// must never change.
type Kind string

// The kinds. Sums and histograms are running totals.
const (
	Gauge     Kind = "gauge"
	Counter   Kind = "counter"
	UpDown    Kind = "updown"
	Histogram Kind = "histogram"
	Summary   Kind = "summary"
)

// A Stream is what one instrument of one scope has recorded.
type Stream struct {
	Name, Description, Unit string
	Scope                   Scope
	Kind                    Kind

	// Integer says that the values of the points are int64, and not float64. A
	// histogram's never are, as OTLP cannot say so.
	Integer bool

	// Parts has had each point of a histogram added to it.
	Parts Parts

	// Points yields points that are each valid until the next.
	Points iter.Seq[*Point]
}

// variant tells apart the streams of one name that cannot be served as one metric.
func (s *Stream) variant() string {
	number := " float64 "
	switch {
	case s.Kind == Summary:
		number = " "
	case s.Integer:
		number = " int64 "
	}
	return strings.TrimSpace(string(s.Kind) + number + s.Unit)
}

// A Point is one series of any kind, with the fields that its kind has.
type Point struct {
	// Labels appends the attributes, sorted by key.
	Labels func([]labelset.Label) []labelset.Label

	// Value is the sum of a histogram or a summary.
	Value                  engine.Value
	Min, Max               float64
	HasSum, HasMin, HasMax bool

	Count     uint64
	Buckets   func() []histogram.Step[uint64]
	Quantiles []histogram.Step[float64]
}

// sumsToZero reports whether the observations of a histogram are known to add up to zero.
func (p *Point) sumsToZero() bool {
	return p.Count == 0 || p.HasMin && p.HasMax && p.Min == 0 && p.Max == 0
}

// Parts says which of a histogram's optional metrics have values.
type Parts struct {
	Min, Max bool

	// Go's SDK keeps no sum for a gauge or an up-down counter that a view turns
	// into a histogram, and reports 0. So a sum of 0 is believed only if the
	// observations prove it, or if the metric has had another sum.
	NonZeroSum, ProvenZeroSum bool
}

// Add takes account of a point.
func (parts *Parts) Add(p *Point) {
	parts.merge(Parts{p.HasMin, p.HasMax, p.HasSum && p.Value != engine.ValueOf(0.0), p.HasSum && p.sumsToZero()})
}

func (parts *Parts) merge(other Parts) {
	*parts = Parts{
		parts.Min || other.Min, parts.Max || other.Max,
		parts.NonZeroSum || other.NonZeroSum, parts.ProvenZeroSum || other.ProvenZeroSum,
	}
}

// ExponentialBuckets returns one side of an exponential histogram, whose first
// count is that of the bucket at offset.
func ExponentialBuckets(offset int32, counts []uint64) []histogram.Bucket[uint64] {
	buckets := make([]histogram.Bucket[uint64], len(counts))
	for i, count := range counts {
		// OpenTelemetry numbers a bucket by its lower bound.
		buckets[i] = histogram.Bucket[uint64]{Index: int64(offset) + int64(i) + 1, Count: count}
	}
	return buckets
}
