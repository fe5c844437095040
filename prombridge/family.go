package prombridge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/naming/promname"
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

// appendFamily appends the metrics of f. The error says what it left out.
func appendFamily(metrics []bridge.Metric, f *dto.MetricFamily) (_ []bridge.Metric, err error) {
	k, known := kinds[f.GetType()]
	if !known {
		return metrics, fmt.Errorf("family %q has the unknown type %v", f.GetName(), f.GetType())
	}
	points := f.GetMetric()
	if lacks := func(m *dto.Metric) bool { return !k.holds(m) }; slices.ContainsFunc(points, lacks) {
		points = slices.DeleteFunc(slices.Clone(points), lacks)
		err = fmt.Errorf("family %q has series with no %s value", f.GetName(), k.name)
	}
	if len(points) == 0 {
		return metrics, err
	}
	series := bridge.Series[*dto.Metric]{Points: slices.Values(points), Labels: labels}
	part := func(suffix string) bridge.Metric {
		m := describe(f, k, suffix)
		m.Singular = len(points) == 1 && len(points[0].GetLabel()) == 0
		return m
	}
	values := func(suffix string, value func(*dto.Metric) float64) {
		metrics = append(metrics, bridge.Values(part(suffix), series, value))
	}
	switch f.GetType() {
	case dto.MetricType_COUNTER:
		values("", func(m *dto.Metric) float64 { return m.GetCounter().GetValue() })
	case dto.MetricType_GAUGE:
		values("", func(m *dto.Metric) float64 { return m.GetGauge().GetValue() })
	case dto.MetricType_UNTYPED:
		values("", func(m *dto.Metric) float64 { return m.GetUntyped().GetValue() })
	case dto.MetricType_SUMMARY:
		if slices.ContainsFunc(points, func(m *dto.Metric) bool { return len(m.GetSummary().GetQuantile()) > 0 }) {
			metrics = append(metrics, bridge.Steps(part(""), series, bridge.Quantile, quantiles))
		}
		values("_count", func(m *dto.Metric) float64 { return float64(m.GetSummary().GetSampleCount()) })
		values("_sum", func(m *dto.Metric) float64 { return m.GetSummary().GetSampleSum() })
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		metrics = append(metrics, bridge.Steps(part("_bucket"), series, bridge.Bound, buckets))
		values("_count", func(m *dto.Metric) float64 { return sampleCount(m.GetHistogram()) })
		values("_sum", func(m *dto.Metric) float64 { return m.GetHistogram().GetSampleSum() })
	}
	return metrics, err
}

// describe gives a sample the semantics that pmdaopenmetrics does.
func describe(f *dto.MetricFamily, k kind, suffix string) bridge.Metric {
	m := bridge.Metric{Family: f.GetName(), Suffix: suffix, Help: f.GetHelp(), Units: pcp.Count}
	m.Sem, _ = promname.Declared(m.Family+suffix, k.name, suffix)
	if suffix != "" {
		m.Variant = k.name // a gauge may have the same name
	}
	if suffix == "" || suffix == "_sum" {
		m.Units = promname.Units(cmp.Or(f.GetUnit(), f.GetName()), suffix == "" && m.Sem == pcp.Counter)
	}
	return m
}

func labels(out []bridge.Label, m *dto.Metric) []bridge.Label {
	sorted := true // as client_golang gives them
	for i, pair := range m.GetLabel() {
		out = append(out, bridge.Label{Name: pair.GetName(), Value: pair.GetValue()})
		sorted = sorted && (i == 0 || out[i-1].Name <= out[i].Name)
	}
	if !sorted {
		slices.SortStableFunc(out, func(a, b bridge.Label) int { return strings.Compare(a.Name, b.Name) })
	}
	return out
}
