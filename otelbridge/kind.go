package otelbridge

import (
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/pcp"
)

// A kind is how one type of aggregation is served.
type kind struct {
	name    string // ids are hashed from it, so it must never change
	sem     pcp.Sem
	counts  bool // without a unit, it counts things
	metrics func(bridge.Metric, []stream) []bridge.Metric
}

type number interface{ int64 | float64 }

var errDelta = errors.New("has delta temporality, and PCP needs running totals")

func kindOf(data metricdata.Aggregation) (kind, error) {
	switch d := data.(type) {
	case metricdata.Gauge[int64]:
		return kind{name: "gauge int64", sem: pcp.Instant, metrics: gauge[int64]}, nil
	case metricdata.Gauge[float64]:
		return kind{name: "gauge float64", sem: pcp.Instant, metrics: gauge[float64]}, nil
	case metricdata.Sum[int64]:
		return sumKind("int64", d)
	case metricdata.Sum[float64]:
		return sumKind("float64", d)
	case metricdata.Histogram[int64]:
		return histogramKind("int64", d.Temporality, histogram[int64])
	case metricdata.Histogram[float64]:
		return histogramKind("float64", d.Temporality, histogram[float64])
	case metricdata.ExponentialHistogram[int64]:
		return histogramKind("int64", d.Temporality, histogram[int64])
	case metricdata.ExponentialHistogram[float64]:
		return histogramKind("float64", d.Temporality, histogram[float64])
	case metricdata.Summary:
		return kind{name: "summary", sem: pcp.Counter, metrics: summary}, nil
	default:
		return kind{}, fmt.Errorf("has the unknown aggregation %T", data)
	}
}

func sumKind[N number](typ string, d metricdata.Sum[N]) (kind, error) {
	switch {
	case d.Temporality == metricdata.DeltaTemporality:
		return kind{}, errDelta
	case d.IsMonotonic:
		return kind{name: "counter " + typ, sem: pcp.Counter, counts: true, metrics: sum[N]}, nil
	default:
		return kind{name: "updown " + typ, sem: pcp.Instant, counts: true, metrics: sum[N]}, nil
	}
}

func histogramKind(typ string, t metricdata.Temporality, metrics func(bridge.Metric, []stream) []bridge.Metric) (kind, error) {
	if t == metricdata.DeltaTemporality {
		return kind{}, errDelta
	}
	return kind{name: "histogram " + typ, sem: pcp.Counter, metrics: metrics}, nil
}

// A point is one series of any kind, with the fields that its kind has.
type point[N number] struct {
	scope      []bridge.Label
	attributes attribute.Set

	value     N // or the sum of a distribution
	count     uint64
	min, max  metricdata.Extrema[N]
	buckets   func() []bridge.Step[uint64]
	quantiles []metricdata.QuantileValue
}

func series[N number](points []*point[N]) bridge.Series[*point[N]] {
	return bridge.Series[*point[N]]{Points: points, Labels: func(labels []bridge.Label, p *point[N]) []bridge.Label {
		return appendAttributes(append(labels, p.scope...), "", p.attributes)
	}}
}

func (p *point[N]) readValue() N      { return p.value }
func (p *point[N]) readCount() uint64 { return p.count }

func gauge[N number](m bridge.Metric, streams []stream) []bridge.Metric {
	return plain(m, streams, func(d metricdata.Gauge[N]) []metricdata.DataPoint[N] { return d.DataPoints })
}

func sum[N number](m bridge.Metric, streams []stream) []bridge.Metric {
	return plain(m, streams, func(d metricdata.Sum[N]) []metricdata.DataPoint[N] { return d.DataPoints })
}

func plain[N number, D metricdata.Aggregation](m bridge.Metric, streams []stream, dataPoints func(D) []metricdata.DataPoint[N]) []bridge.Metric {
	var points []*point[N]
	for _, s := range streams {
		for _, p := range dataPoints(s.Data.(D)) {
			points = append(points, &point[N]{scope: s.labels, attributes: p.Attributes, value: p.Value})
		}
	}
	return []bridge.Metric{bridge.Values(m, series(points), (*point[N]).readValue)}
}

func part(m bridge.Metric, suffix string, sem pcp.Sem, units pcp.Units) bridge.Metric {
	m.Suffix, m.Sem, m.Units = suffix, sem, units
	return m
}

func histogram[N number](m bridge.Metric, streams []stream) []bridge.Metric {
	var points []*point[N]
	for _, s := range streams {
		switch d := s.Data.(type) {
		case metricdata.Histogram[N]:
			for _, p := range d.DataPoints {
				points = append(points, &point[N]{
					scope: s.labels, attributes: p.Attributes, value: p.Sum, count: p.Count, min: p.Min, max: p.Max,
					buckets: func() []bridge.Step[uint64] { return bridge.Accumulate(p.Bounds, p.BucketCounts) },
				})
			}
		case metricdata.ExponentialHistogram[N]:
			for _, p := range d.DataPoints {
				points = append(points, &point[N]{
					scope: s.labels, attributes: p.Attributes, value: p.Sum, count: p.Count, min: p.Min, max: p.Max,
					buckets: func() []bridge.Step[uint64] { return exponentialSteps(p) },
				})
			}
		}
	}
	all := series(points)
	metrics := []bridge.Metric{
		bridge.Steps(part(m, ".bucket", pcp.Counter, pcp.Count), all, bridge.Bound, func(p *point[N]) []bridge.Step[uint64] { return p.buckets() }),
		bridge.Values(part(m, ".count", pcp.Counter, pcp.Count), all, (*point[N]).readCount),
		bridge.Values(part(m, ".sum", pcp.Counter, m.Units), all, (*point[N]).readValue),
	}
	metrics = appendExtreme(metrics, part(m, ".min", pcp.Instant, m.Units), points, func(p *point[N]) (N, bool) { return p.min.Value() })
	return appendExtreme(metrics, part(m, ".max", pcp.Instant, m.Units), points, func(p *point[N]) (N, bool) { return p.max.Value() })
}

// appendExtreme appends m unless no point has a value, as a view may arrange.
func appendExtreme[N number](metrics []bridge.Metric, m bridge.Metric, points []*point[N], extreme func(*point[N]) (N, bool)) []bridge.Metric {
	points = slices.DeleteFunc(slices.Clone(points), func(p *point[N]) bool {
		_, defined := extreme(p)
		return !defined
	})
	if len(points) == 0 {
		return metrics
	}
	return append(metrics, bridge.Values(m, series(points), func(p *point[N]) N {
		v, _ := extreme(p)
		return v
	}))
}

func exponentialSteps[N number](p metricdata.ExponentialHistogramDataPoint[N]) []bridge.Step[uint64] {
	side := func(b metricdata.ExponentialBucket) []bridge.Bucket[uint64] {
		buckets := make([]bridge.Bucket[uint64], len(b.Counts))
		for i, count := range b.Counts {
			// OpenTelemetry numbers a bucket by its lower bound.
			buckets[i] = bridge.Bucket[uint64]{Index: int64(b.Offset) + int64(i) + 1, Count: count}
		}
		return buckets
	}
	return bridge.Exponential[uint64]{
		Scale: p.Scale, Positive: side(p.PositiveBucket), Negative: side(p.NegativeBucket),
		ZeroThreshold: p.ZeroThreshold, ZeroCount: p.ZeroCount, Count: p.Count,
	}.Steps()
}

// summary serves what only a producer, such as one for Prometheus, can give.
func summary(m bridge.Metric, streams []stream) []bridge.Metric {
	var points []*point[float64]
	for _, s := range streams {
		for _, p := range s.Data.(metricdata.Summary).DataPoints {
			points = append(points, &point[float64]{scope: s.labels, attributes: p.Attributes, value: p.Sum, count: p.Count, quantiles: p.QuantileValues})
		}
	}
	all := series(points)
	return []bridge.Metric{
		bridge.Steps(part(m, ".quantile", pcp.Instant, m.Units), all, bridge.Quantile, quantiles),
		bridge.Values(part(m, ".count", pcp.Counter, pcp.Count), all, (*point[float64]).readCount),
		bridge.Values(part(m, ".sum", pcp.Counter, m.Units), all, (*point[float64]).readValue),
	}
}

func quantiles(p *point[float64]) []bridge.Step[float64] {
	steps := make([]bridge.Step[float64], len(p.quantiles))
	for i, q := range p.quantiles {
		steps[i] = bridge.Step[float64]{At: q.Quantile, Value: q.Value}
	}
	return steps
}
