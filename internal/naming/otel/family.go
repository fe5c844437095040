package otel

import (
	"cmp"
	"slices"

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

// First returns the first metric of s, by which it is told from others of its name.
func (s *Stream) First() *engine.Desc {
	descs := (&family{streams: []*Stream{s}}).describe(s.shared(nil))
	return cmp.Or(descs[:]...)
}

// Declare passes each metric of s to add, for a caller that works out their values itself.
// Their suffixes say which is which.
func (s *Stream) Declare(w *engine.Writer, labels pcp.Labels, add func(*engine.Desc) *engine.Metric) {
	(&family{streams: []*Stream{s}, parts: s.Parts}).declare(w, s.shared(labels), add)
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

// declare returns the metrics of f, unless add refuses one.
func (f *family) declare(w *engine.Writer, shared engine.Desc, add func(*engine.Desc) *engine.Metric) (metrics [metricsOfAFamily]*engine.Metric, ok bool) {
	for i, d := range f.describe(shared) {
		if d == nil {
			continue
		}
		if metrics[i] = add(d); metrics[i] == nil {
			return metrics, false
		}
	}
	if f.streams[0].Kind == Histogram {
		w.Summarize(metrics[steps], metrics[count], metrics[value], shared.Units)
	}
	return metrics, true
}

// write writes all that it can of f.
func (f *family) write(w *engine.Writer, shared engine.Desc) {
	metrics, ok := f.declare(w, shared, w.Metric)
	if !ok {
		return
	}
	kind := f.streams[0].Kind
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
