package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/bridge/otel"
	"github.com/pmdago/pmda/pcp"
)

// The scales of exponential histograms that OpenTelemetry's SDKs may use.
const minScale, maxScale = -10, 20

var (
	errBuckets   = fmt.Errorf("over %d buckets or quantiles", maxBuckets)
	errBounds    = errors.New("the bounds do not rise, or do not match the bucket counts")
	errScale     = fmt.Errorf("the scale is not from %d to %d, or the zero threshold is not a number from 0 up", minScale, maxScale)
	errQuantiles = errors.New("the quantiles are not different numbers from 0 to 1")
)

// A distribution is the value of a histogram or a summary. It never changes.
type distribution struct {
	count                  uint64
	sum, min, max          float64
	hasSum, hasMin, hasMax bool

	// It has at most one of these three forms.
	bounds      []float64
	counts      []uint64
	exponential *bridge.Exponential[uint64]
	quantiles   []bridge.Step[float64]
}

// readDistribution returns the value of any point but a number.
func readDistribution(pt point) (*distribution, error) {
	switch p := pt.(type) {
	case *metricspb.HistogramDataPoint:
		d := newHistogram(p.GetCount(), p.Sum, p.Min, p.Max)
		return d, d.setExplicit(p.GetExplicitBounds(), p.GetBucketCounts())
	case *metricspb.ExponentialHistogramDataPoint:
		d := newHistogram(p.GetCount(), p.Sum, p.Min, p.Max)
		return d, d.setExponential(p)
	case *metricspb.SummaryDataPoint:
		d := &distribution{count: p.GetCount(), sum: p.GetSum(), hasSum: true}
		return d, d.setQuantiles(p.GetQuantileValues())
	default:
		return nil, fmt.Errorf("a point of the unknown type %T", pt)
	}
}

func newHistogram(count uint64, sum, least, most *float64) *distribution {
	d := &distribution{count: count}
	d.sum, d.hasSum = optional(sum)
	d.min, d.hasMin = optional(least)
	d.max, d.hasMax = optional(most)
	return d
}

func optional(f *float64) (float64, bool) {
	if f == nil {
		return 0, false
	}
	return *f, true
}

func (d *distribution) setExplicit(bounds []float64, counts []uint64) error {
	switch {
	case len(counts) == 0:
		return nil
	case len(counts) > maxBuckets:
		return errBuckets
	case len(counts) != len(bounds)+1:
		return errBounds
	}
	for i, bound := range bounds {
		if math.IsNaN(bound) || i > 0 && bound <= bounds[i-1] {
			return errBounds
		}
	}
	d.bounds, d.counts = bounds, counts
	return nil
}

func (d *distribution) setExponential(p *metricspb.ExponentialHistogramDataPoint) error {
	positive, negative, zero := p.GetPositive(), p.GetNegative(), p.GetZeroThreshold()
	switch {
	case len(positive.GetBucketCounts())+len(negative.GetBucketCounts()) > maxBuckets:
		return errBuckets
	case p.GetScale() < minScale || p.GetScale() > maxScale || zero < 0 || !finite(zero):
		return errScale
	}
	d.exponential = &bridge.Exponential[uint64]{
		Scale: p.GetScale(), ZeroThreshold: zero, ZeroCount: p.GetZeroCount(), Count: d.count,
		Positive: otel.ExponentialBuckets(positive.GetOffset(), positive.GetBucketCounts()),
		Negative: otel.ExponentialBuckets(negative.GetOffset(), negative.GetBucketCounts()),
	}
	return nil
}

func (d *distribution) setQuantiles(values []*metricspb.SummaryDataPoint_ValueAtQuantile) error {
	if len(values) > maxBuckets {
		return errBuckets
	}
	for _, v := range values {
		d.quantiles = append(d.quantiles, bridge.Step[float64]{At: v.GetQuantile(), Value: v.GetValue()})
	}
	slices.SortFunc(d.quantiles, func(a, b bridge.Step[float64]) int { return cmp.Compare(a.At, b.At) })
	for i, q := range d.quantiles {
		if !finite(q.At) || q.At < 0 || q.At > 1 || i > 0 && q.At == d.quantiles[i-1].At {
			return errQuantiles
		}
	}
	return nil
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// plus returns the total of d and the delta after it. If their buckets cannot be
// added up, the total starts again from the delta.
func (d *distribution) plus(delta *distribution) *distribution {
	switch {
	case d == nil || d.count == 0:
		return delta
	case delta.count == 0:
		return d
	}
	total := &distribution{
		count: d.count + delta.count,
		sum:   d.sum + delta.sum, hasSum: d.hasSum && delta.hasSum,
		min: min(d.min, delta.min), hasMin: d.hasMin && delta.hasMin,
		max: max(d.max, delta.max), hasMax: d.hasMax && delta.hasMax,
	}
	switch a, b := d.exponential, delta.exponential; {
	case a != nil && b != nil && a.ZeroThreshold == b.ZeroThreshold:
		total.exponential = new(a.Plus(*b, maxBuckets))
	case a == nil && b == nil && len(d.counts) == len(delta.counts) && slices.Equal(d.bounds, delta.bounds):
		total.bounds, total.counts = d.bounds, slices.Clone(d.counts)
		for i, count := range delta.counts {
			total.counts[i] += count
		}
	default:
		return delta
	}
	return total
}

// weight is about how many values d is served as.
func (d *distribution) weight() int {
	if d == nil {
		return 0
	}
	n := 4 + len(d.counts) + len(d.quantiles)
	if e := d.exponential; e != nil {
		n += len(e.Positive) + len(e.Negative)
	}
	return n
}

// fill sets all of p but its functions.
func (d *distribution) fill(p *otel.Point) {
	p.Count, p.Quantiles = d.count, d.quantiles
	p.Value, p.Min, p.Max = pcp.ValueOf(d.sum), pcp.ValueOf(d.min), pcp.ValueOf(d.max)
	p.HasSum, p.HasMin, p.HasMax = d.hasSum, d.hasMin, d.hasMax
}

func (d *distribution) buckets() []bridge.Step[uint64] {
	if d.exponential != nil {
		return d.exponential.Steps()
	}
	return bridge.Accumulate(d.bounds, d.counts, d.count)
}
