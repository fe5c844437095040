package prombridge

import (
	"cmp"
	"fmt"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// A kind is one of Prometheus's types of family.
type kind struct {
	name  string                 // as in a TYPE comment
	holds func(*dto.Metric) bool // whether a series has a value of this type
}

var kinds = map[dto.MetricType]kind{
	dto.MetricType_COUNTER:         {"counter", func(m *dto.Metric) bool { return m.GetCounter() != nil }},
	dto.MetricType_GAUGE:           {"gauge", func(m *dto.Metric) bool { return m.GetGauge() != nil }},
	dto.MetricType_UNTYPED:         {"untyped", func(m *dto.Metric) bool { return m.GetUntyped() != nil }},
	dto.MetricType_SUMMARY:         {"summary", func(m *dto.Metric) bool { return m.GetSummary() != nil }},
	dto.MetricType_HISTOGRAM:       {"histogram", func(m *dto.Metric) bool { return m.GetHistogram() != nil }},
	dto.MetricType_GAUGE_HISTOGRAM: {"gaugehistogram", func(m *dto.Metric) bool { return m.GetHistogram() != nil }},
}

// writeFamily writes all that it can of f.
func writeFamily(w *engine.Writer, f *dto.MetricFamily) {
	k, known := kinds[f.GetType()]
	if !known {
		w.Refuse(f.GetName(), fmt.Errorf("it has the unknown type %v", f.GetType()))
		return
	}
	points := f.GetMetric()
	if lacks := func(m *dto.Metric) bool { return !k.holds(m) }; slices.ContainsFunc(points, lacks) {
		points = slices.DeleteFunc(slices.Clone(points), lacks)
		w.Refuse(f.GetName(), fmt.Errorf("it has series with no %s value", k.name))
	}
	if len(points) == 0 {
		return
	}
	fw := familyWriter{Writer: w, family: f, kind: k, points: points}
	switch f.GetType() {
	case dto.MetricType_COUNTER:
		fw.values("", func(m *dto.Metric) float64 { return m.GetCounter().GetValue() })
	case dto.MetricType_GAUGE:
		fw.values("", func(m *dto.Metric) float64 { return m.GetGauge().GetValue() })
	case dto.MetricType_UNTYPED:
		fw.values("", func(m *dto.Metric) float64 { return m.GetUntyped().GetValue() })
	case dto.MetricType_SUMMARY:
		if slices.ContainsFunc(points, func(m *dto.Metric) bool { return len(m.GetSummary().GetQuantile()) > 0 }) {
			fw.steps("", engine.Quantile, quantiles)
		}
		fw.values("_count", func(m *dto.Metric) float64 { return float64(m.GetSummary().GetSampleCount()) })
		fw.values("_sum", func(m *dto.Metric) float64 { return m.GetSummary().GetSampleSum() })
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		bucket := fw.steps("_bucket", engine.Bound, buckets)
		count := fw.values("_count", func(m *dto.Metric) float64 { return sampleCount(m.GetHistogram()) })
		sum := fw.values("_sum", func(m *dto.Metric) float64 { return m.GetHistogram().GetSampleSum() })
		if f.GetType() == dto.MetricType_HISTOGRAM && bucket != nil && count != nil && sum != nil {
			w.Summarize(bucket, count, sum, sum.Units)
		}
	}
}

// A familyWriter writes the metrics of one family.
type familyWriter struct {
	*engine.Writer
	family *dto.MetricFamily
	kind   kind
	points []*dto.Metric
}

func (w *familyWriter) values(suffix string, value func(*dto.Metric) float64) *engine.Metric {
	return w.write(w.describe(suffix), func(m *engine.Metric, labels []labelset.Label, point *dto.Metric) error {
		return w.Sample(m, labels, engine.ValueOf(value(point)))
	})
}

func (w *familyWriter) steps(suffix, label string, appendSteps func([]step, *dto.Metric) []step) *engine.Metric {
	d := w.describe(suffix)
	d.Step = label
	var steps []step
	return w.write(d, func(m *engine.Metric, labels []labelset.Label, point *dto.Metric) error {
		steps = appendSteps(steps[:0], point)
		return engine.Steps(w.Writer, m, labels, steps)
	})
}

func (w *familyWriter) write(d engine.Desc, writePoint func(*engine.Metric, []labelset.Label, *dto.Metric) error) *engine.Metric {
	m, err := w.Metric(&d)
	if w.Refuse(d.Family, err); err != nil {
		return nil
	}
	var labels []labelset.Label
	for _, point := range w.points {
		labels = labels[:0]
		for _, pair := range point.GetLabel() {
			labels = append(labels, labelset.Label{Name: pair.GetName(), Value: pair.GetValue()})
		}
		labelset.Sort(labels)
		w.Refuse(d.Family, writePoint(m, labels, point))
	}
	return m
}

// describe gives a sample the semantics that pmdaopenmetrics does.
func (w *familyWriter) describe(suffix string) engine.Desc {
	f := w.family
	d := engine.Desc{Family: f.GetName(), Suffix: suffix, Help: f.GetHelp(), Type: pcp.TypeFloat64, Units: pcp.Count}
	d.Sem, _ = promname.Declared(d.Family+suffix, w.kind.name, suffix)
	if suffix != "" {
		d.Variant = w.kind.name // a gauge may have the same name
	}
	if suffix == "" || suffix == "_sum" {
		d.Units = promname.Units(cmp.Or(f.GetUnit(), f.GetName()), suffix == "" && d.Sem == pcp.Counter)
	}
	return d
}
