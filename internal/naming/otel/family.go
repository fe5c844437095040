package otel

import (
	"slices"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// A family is the streams that agree in name, kind and unit. They are served as one.
type family struct {
	variant string
	streams []*Stream
	parts   Parts
	shared  bool // instances name their scope
}

// The metrics that a family may have. A histogram's or a summary's value is its sum.
const (
	value = iota
	steps
	count
	least
	most
	metricsOfAFamily
)

// shared returns what the metrics of s have in common.
func (s *Stream) shared(labels pcp.Labels) engine.Desc {
	d := engine.Desc{
		Family: s.Name, Variant: s.variant(), Help: s.Description, Labels: labels, Instances: true,
		PerProcess: s.Kind == Histogram, // A counter may be an observed one, which only mirrors another program's.
		Type:       pcp.TypeFloat64, Units: units(s.Unit, s.Kind == Counter || s.Kind == UpDown),
	}
	if s.Integer {
		d.Type = pcp.TypeInt64
	}
	if s.Unit != "" {
		d.Labels = append(slices.Clip(labels), pcp.NewLabel("otel_unit", labelset.Shorten(s.Unit)).Optional())
	}
	return d
}

// Describe returns the metrics of s, with a histogram's derived ones, for a caller that
// serves its points itself. Their suffixes say which is which.
func (s *Stream) Describe(labels pcp.Labels) (metrics []engine.Desc) {
	shared := s.shared(labels)
	descs := (&family{streams: []*Stream{s}, parts: s.Parts}).describe(shared)
	for _, d := range descs {
		if d != nil {
			metrics = append(metrics, *d)
		}
	}
	for _, p := range histogram.Parts {
		if s.Kind == Histogram && (p.Kind != histogram.AllSum || descs[value] != nil) {
			metrics = append(metrics, descs[count].Part(p, shared.Units))
		}
	}
	return metrics
}

// describe returns the metrics of f, with nil for those that it lacks. d has what they share.
func (f *family) describe(d engine.Desc) (descs [metricsOfAFamily]*engine.Desc) {
	add := func(metric int, suffix string, sem pcp.Sem) *engine.Desc {
		own := d
		own.Suffix, own.Sem, descs[metric] = suffix, sem, &own
		return &own
	}
	addCount := func(metric int, suffix string) *engine.Desc {
		own := add(metric, suffix, pcp.Counter)
		own.Type, own.Units = pcp.TypeUint64, pcp.Count
		return own
	}
	switch f.streams[0].Kind {
	case Gauge, UpDown:
		add(value, "", pcp.Instant)
	case Counter:
		add(value, "", pcp.Counter)
	case Summary:
		add(steps, ".quantile", pcp.Instant).Step = engine.Quantile
		addCount(count, ".count")
		add(value, ".sum", pcp.Counter)
	case Histogram:
		addCount(steps, ".bucket").Step = engine.Bound
		addCount(count, ".count")
		if f.parts.NonZeroSum || f.parts.ProvenZeroSum {
			add(value, ".sum", pcp.Counter)
		}
		if f.parts.Min {
			add(least, ".min", pcp.Instant)
		}
		if f.parts.Max {
			add(most, ".max", pcp.Instant)
		}
	}
	return descs
}

// write writes all that it can of f.
func (f *family) write(w *engine.Writer, shared engine.Desc) {
	var metrics [metricsOfAFamily]*engine.Metric
	for i, d := range f.describe(shared) {
		if d == nil {
			continue
		}
		if metrics[i] = w.Metric(d); metrics[i] == nil {
			return
		}
	}
	kind := f.streams[0].Kind
	if kind == Histogram {
		w.Summarize(metrics[steps], metrics[count], metrics[value], shared.Units)
	}
	var labels []labelset.Label
	sample := func(metric int, has bool, v engine.Value) {
		if has {
			w.Sample(metrics[metric], labels, v)
		}
	}
	for _, s := range f.streams {
		scope := s.Scope.labels(f.shared)
		for p := range s.Points {
			labels = p.Labels(append(labels[:0], scope...))
			sample(value, kind != Histogram || p.HasSum && (f.parts.NonZeroSum || p.sumsToZero()), p.Value)
			sample(count, true, engine.ValueOf(p.Count))
			sample(least, p.HasMin, engine.ValueOf(p.Min))
			sample(most, p.HasMax, engine.ValueOf(p.Max))
			switch kind {
			case Histogram:
				engine.Steps(w, metrics[steps], labels, p.Buckets())
			case Summary:
				engine.Steps(w, metrics[steps], labels, p.Quantiles)
			default:
			}
		}
	}
}
