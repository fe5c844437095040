package prombridge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// writeFamily writes all that it can of f.
func writeFamily(w *engine.Writer, f *dto.MetricFamily) {
	fw := familyWriter{Writer: w, family: f, kind: strings.ToLower(strings.ReplaceAll(f.GetType().String(), "_", ""))}
	switch f.GetType() {
	case dto.MetricType_COUNTER:
		values(fw, "", (*dto.Metric).GetCounter, (*dto.Counter).GetValue)
	case dto.MetricType_GAUGE:
		values(fw, "", (*dto.Metric).GetGauge, (*dto.Gauge).GetValue)
	case dto.MetricType_UNTYPED:
		values(fw, "", (*dto.Metric).GetUntyped, (*dto.Untyped).GetValue)
	case dto.MetricType_SUMMARY:
		if slices.ContainsFunc(f.GetMetric(), func(m *dto.Metric) bool { return len(m.GetSummary().GetQuantile()) > 0 }) {
			steps(fw, "", engine.Quantile, (*dto.Metric).GetSummary, quantiles)
		}
		values(fw, "_count", (*dto.Metric).GetSummary, func(s *dto.Summary) float64 { return float64(s.GetSampleCount()) })
		values(fw, "_sum", (*dto.Metric).GetSummary, (*dto.Summary).GetSampleSum)
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		bucket := steps(fw, "_bucket", engine.Bound, (*dto.Metric).GetHistogram, buckets)
		count := values(fw, "_count", (*dto.Metric).GetHistogram, sampleCount)
		sum := values(fw, "_sum", (*dto.Metric).GetHistogram, (*dto.Histogram).GetSampleSum)
		if f.GetType() == dto.MetricType_HISTOGRAM && sum != nil {
			w.Summarize(bucket, count, sum, sum.Units)
		}
	default:
		w.Refuse(f.GetName(), fmt.Errorf("it has the unknown type %v", f.GetType()))
	}
}

// A familyWriter writes the metrics of one family. The functions below each write one, from
// the point that a series has for the family's type.
type familyWriter struct {
	*engine.Writer
	family *dto.MetricFamily
	kind   string // as in a TYPE comment
}

func values[P any](w familyWriter, suffix string, pointOf func(*dto.Metric) *P, value func(*P) float64) *engine.Metric {
	return write(w, w.describe(suffix), pointOf, func(m *engine.Metric, labels []labelset.Label, point *P) {
		w.Sample(m, labels, engine.ValueOf(value(point)))
	})
}

func steps[P any](w familyWriter, suffix, label string, pointOf func(*dto.Metric) *P, appendSteps func([]step, *P) []step) *engine.Metric {
	d := w.describe(suffix)
	d.Step = label
	var all []step
	return write(w, d, pointOf, func(m *engine.Metric, labels []labelset.Label, point *P) {
		all = appendSteps(all[:0], point)
		engine.Steps(w.Writer, m, labels, all)
	})
}

func write[P any](w familyWriter, d engine.Desc, pointOf func(*dto.Metric) *P, put func(*engine.Metric, []labelset.Label, *P)) (m *engine.Metric) {
	var labels []labelset.Label
	for _, series := range w.family.GetMetric() {
		point := pointOf(series)
		if point == nil {
			w.Refuse(d.Family, fmt.Errorf("it has series with no %s value", w.kind))
			continue
		}
		if m == nil { // A family without points has no metrics.
			m = w.Metric(&d)
		}
		labels = labels[:0]
		for _, pair := range series.GetLabel() {
			labels = append(labels, labelset.Label{Name: pair.GetName(), Value: pair.GetValue()})
		}
		labelset.Sort(labels)
		put(m, labels, point)
	}
	return m
}

// processBegan leaves a second for the packages that were initialised before this one.
var processBegan = time.Now().Add(-time.Second)

// isOwn reports whether this process made a series. One that mirrors a server's has no
// time of creation, or else the server's.
func isOwn(m *dto.Metric) bool {
	created := cmp.Or(m.GetCounter().GetCreatedTimestamp(), m.GetHistogram().GetCreatedTimestamp(), m.GetSummary().GetCreatedTimestamp())
	return created.AsTime().After(processBegan)
}

// describe gives a sample the semantics that pmdaopenmetrics does.
func (w familyWriter) describe(suffix string) engine.Desc {
	f := w.family
	d := engine.Desc{Family: f.GetName(), Suffix: suffix, Help: f.GetHelp(), Type: pcp.TypeFloat64, Units: pcp.Count}
	d.Sem, _ = promname.Declared(d.Family+suffix, w.kind, suffix)
	d.PerProcess = len(f.GetMetric()) > 0 && isOwn(f.GetMetric()[0])
	if suffix != "" {
		d.Variant = w.kind // a gauge may have the same name
	}
	if suffix == "" || suffix == "_sum" {
		d.Units = promname.Units(cmp.Or(f.GetUnit(), f.GetName()), suffix == "" && d.Sem == pcp.Counter)
	}
	return d
}
