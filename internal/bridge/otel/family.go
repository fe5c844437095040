package otel

import (
	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/pcp"
)

// A family is the streams that agree in name, kind and unit. They are served as one.
type family struct {
	variant string
	streams []*Stream
	parts   Parts
	shared  bool // instances name their scope
}

// A scopedPoint is a point with the labels of its scope.
type scopedPoint struct {
	*Point
	scope []bridge.Label
}

// series returns the points of f for which has, if not nil, returns true.
func (f *family) series(has func(*Point) bool) bridge.Series[scopedPoint] {
	return bridge.Series[scopedPoint]{
		Labels: func(labels []bridge.Label, p scopedPoint) []bridge.Label { return p.Labels(append(labels, p.scope...)) },
		Points: func(yield func(scopedPoint) bool) {
			for _, s := range f.streams {
				scope := s.Scope.labels(f.shared)
				for p := range s.Points {
					if (has == nil || has(p)) && !yield(scopedPoint{p, scope}) {
						return
					}
				}
			}
		},
	}
}

// appendFamily appends the metrics of f, whose values have the type N. m has
// what they share.
func appendFamily[N int64 | float64](metrics []bridge.Metric, m bridge.Metric, f *family) []bridge.Metric {
	part := func(suffix string, sem pcp.Sem, units pcp.Units) bridge.Metric {
		part := m
		part.Suffix, part.Sem, part.Units = suffix, sem, units
		return part
	}
	all := f.series(nil)
	value := func(p scopedPoint) N { return number[N](p.Value) }
	count := func(p scopedPoint) uint64 { return p.Count }
	switch f.streams[0].Kind {
	case Gauge, UpDown:
		metrics = append(metrics, bridge.Values(m, all, value))
	case Counter:
		metrics = append(metrics, bridge.Values(part("", pcp.Counter, m.Units), all, value))
	case Summary:
		metrics = append(metrics,
			bridge.Steps(part(".quantile", pcp.Instant, m.Units), all, bridge.Quantile, func(p scopedPoint) []bridge.Step[float64] { return p.Quantiles }),
			bridge.Values(part(".count", pcp.Counter, pcp.Count), all, count),
			bridge.Values(part(".sum", pcp.Counter, m.Units), all, value))
	case Histogram:
		metrics = append(metrics,
			bridge.Steps(part(".bucket", pcp.Counter, pcp.Count), all, bridge.Bound, func(p scopedPoint) []bridge.Step[uint64] { return p.Buckets() }),
			bridge.Values(part(".count", pcp.Counter, pcp.Count), all, count))
		if f.parts.nonZeroSum || f.parts.provenZeroSum {
			summed := f.series(func(p *Point) bool { return p.HasSum && (f.parts.nonZeroSum || p.sumsToZero()) })
			metrics = append(metrics, bridge.Values(part(".sum", pcp.Counter, m.Units), summed, value))
		}
		if f.parts.min {
			metrics = append(metrics, bridge.Values(part(".min", pcp.Instant, m.Units),
				f.series(func(p *Point) bool { return p.HasMin }), func(p scopedPoint) N { return number[N](p.Min) }))
		}
		if f.parts.max {
			metrics = append(metrics, bridge.Values(part(".max", pcp.Instant, m.Units),
				f.series(func(p *Point) bool { return p.HasMax }), func(p scopedPoint) N { return number[N](p.Max) }))
		}
	}
	return metrics
}

// number returns an int64 or a float64 as an N.
func number[N int64 | float64](v pcp.Value) N {
	if n, ok := pcp.As[N](v); ok {
		return n
	}
	f, _ := v.Float64()
	return N(f)
}
