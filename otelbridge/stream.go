package otelbridge

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

type number interface{ int64 | float64 }

var errDelta = errors.New("it has delta temporality, and PCP needs running totals")

// stream returns the kind and the points of data.
func stream(data metricdata.Aggregation) (otel.Stream, error) {
	switch d := data.(type) {
	case metricdata.Gauge[int64]:
		return numbers(otel.Gauge, d.DataPoints), nil
	case metricdata.Gauge[float64]:
		return numbers(otel.Gauge, d.DataPoints), nil
	case metricdata.Sum[int64]:
		return sum(d), cumulative(d.Temporality)
	case metricdata.Sum[float64]:
		return sum(d), cumulative(d.Temporality)
	case metricdata.Histogram[int64]:
		return explicit(d), cumulative(d.Temporality)
	case metricdata.Histogram[float64]:
		return explicit(d), cumulative(d.Temporality)
	case metricdata.ExponentialHistogram[int64]:
		return exponential(d), cumulative(d.Temporality)
	case metricdata.ExponentialHistogram[float64]:
		return exponential(d), cumulative(d.Temporality)
	case metricdata.Summary:
		return summary(d), nil
	default:
		return otel.Stream{}, fmt.Errorf("it has the unknown aggregation %T", data)
	}
}

func cumulative(t metricdata.Temporality) error {
	if t == metricdata.DeltaTemporality {
		return errDelta
	}
	return nil
}

// newStream returns a stream whose values have the type N. fill sets a point
// from one of data, and returns its attributes.
func newStream[N number, D any](kind otel.Kind, data []D, fill func(*otel.Point, *D) *attribute.Set) otel.Stream {
	s := otel.Stream{Kind: kind, Integer: pcp.TypeOf[N]() == pcp.TypeInt64 && kind != otel.Histogram}
	s.Points = func(yield func(*otel.Point) bool) {
		var set *attribute.Set
		p := otel.Point{Labels: func(labels []labelset.Label) []labelset.Label { return appendLabels(labels, set) }}
		for i := range data {
			if set = fill(&p, &data[i]); !yield(&p) {
				return
			}
		}
	}
	if kind == otel.Histogram {
		for p := range s.Points {
			s.Parts.Add(p)
		}
	}
	return s
}

func numbers[N number](kind otel.Kind, data []metricdata.DataPoint[N]) otel.Stream {
	return newStream[N](kind, data, func(p *otel.Point, d *metricdata.DataPoint[N]) *attribute.Set {
		p.Value = engine.ValueOf(d.Value)
		return &d.Attributes
	})
}

func sum[N number](data metricdata.Sum[N]) otel.Stream {
	if data.IsMonotonic {
		return numbers(otel.Counter, data.DataPoints)
	}
	return numbers(otel.UpDown, data.DataPoints)
}

func setTotals[N number](p *otel.Point, count uint64, sum N, least, most metricdata.Extrema[N]) {
	low, hasMin := least.Value()
	high, hasMax := most.Value()
	p.Count, p.Value, p.Min, p.Max = count, engine.ValueOf(float64(sum)), float64(low), float64(high)
	p.HasSum, p.HasMin, p.HasMax = true, hasMin, hasMax
}

func explicit[N number](data metricdata.Histogram[N]) otel.Stream {
	return newStream[N](otel.Histogram, data.DataPoints, func(p *otel.Point, d *metricdata.HistogramDataPoint[N]) *attribute.Set {
		setTotals(p, d.Count, d.Sum, d.Min, d.Max)
		p.Buckets = func() []histogram.Step[uint64] { return histogram.Accumulate(nil, d.Bounds, d.BucketCounts, d.Count) }
		return &d.Attributes
	})
}

func exponential[N number](data metricdata.ExponentialHistogram[N]) otel.Stream {
	return newStream[N](otel.Histogram, data.DataPoints, func(p *otel.Point, d *metricdata.ExponentialHistogramDataPoint[N]) *attribute.Set {
		setTotals(p, d.Count, d.Sum, d.Min, d.Max)
		p.Buckets = func() []histogram.Step[uint64] {
			return histogram.Exponential[uint64]{
				Scale: d.Scale, ZeroThreshold: d.ZeroThreshold, ZeroCount: d.ZeroCount, Count: d.Count,
				Positive: otel.ExponentialBuckets(d.PositiveBucket.Offset, d.PositiveBucket.Counts),
				Negative: otel.ExponentialBuckets(d.NegativeBucket.Offset, d.NegativeBucket.Counts),
			}.Steps()
		}
		return &d.Attributes
	})
}

// summary serves what only a producer, such as one for Prometheus, can give.
func summary(data metricdata.Summary) otel.Stream {
	return newStream[float64](otel.Summary, data.DataPoints, func(p *otel.Point, d *metricdata.SummaryDataPoint) *attribute.Set {
		p.Count, p.Value, p.Quantiles = d.Count, engine.ValueOf(d.Sum), p.Quantiles[:0]
		for _, q := range d.QuantileValues {
			p.Quantiles = append(p.Quantiles, histogram.Step[float64]{At: q.Quantile, Value: q.Value})
		}
		return &d.Attributes
	})
}
