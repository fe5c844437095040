// Package runtimebridge serves the Go runtime's own metrics, those of package
// runtime/metrics, to PCP. It needs nothing outside the standard library.
//
// A name's slashes become dots, and its colon and hyphens become underscores:
// /gc/heap/allocs:bytes is PREFIX.gc.heap.allocs_bytes. A histogram becomes
// NAME_bucket, with an instance for each upper bound, and NAME_count.
package runtimebridge

import (
	"context"
	"math"
	"runtime/metrics"
	"slices"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/pcp"
)

// New returns a source that serves every metric of the running release of Go
// below prefix, which should hold no other metrics. Each fetch reads the
// runtime once, without stopping the world.
func New(prefix string) pmda.Source {
	all := metrics.All()
	declared := make([]bridge.Metric, len(all))
	for i, d := range all {
		declared[i] = describe(d)
	}
	return bridge.NewTree(prefix, func(context.Context) (bridge.Reading, error) {
		// Read would reuse the histograms of old samples, which a fetch may still hold.
		samples := make([]metrics.Sample, len(all))
		for i, d := range all {
			samples[i].Name = d.Name
		}
		metrics.Read(samples)
		out := make([]bridge.Metric, 0, len(all)+len(all)/8)
		for i := range samples {
			out = appendSample(out, declared[i], samples[i:i+1])
		}
		return bridge.Reading{Metrics: out}, nil
	})
}

var respell = strings.NewReplacer("/", ".", ":", "_", "-", "_")

func describe(d metrics.Description) bridge.Metric {
	summary, _, _ := strings.Cut(d.Description, ". ")
	m := bridge.Metric{
		Family:   respell.Replace(strings.TrimPrefix(d.Name, "/")),
		Help:     strings.TrimSuffix(summary, ".") + "\n" + d.Description + "\nIn runtime/metrics, this is " + d.Name + ".",
		Sem:      pcp.Instant,
		Units:    units(d.Name),
		Singular: true,
	}
	if d.Cumulative {
		m.Sem = pcp.Counter
	}
	return m
}

func units(name string) pcp.Units {
	_, unit, _ := strings.Cut(name, ":")
	if u, known := promname.UnitsOfWord(strings.TrimPrefix(unit, "cpu-")); known {
		return u
	}
	if strings.ContainsAny(unit, "*/") { // a product or a quotient, which the runtime may add one day
		return 0
	}
	return pcp.Count
}

// appendSample appends the metrics of the one sample in one.
func appendSample(out []bridge.Metric, m bridge.Metric, one []metrics.Sample) []bridge.Metric {
	series := bridge.Series[metrics.Sample]{Points: slices.Values(one), Labels: func([]bridge.Label, metrics.Sample) []bridge.Label { return nil }}
	switch one[0].Value.Kind() {
	case metrics.KindUint64:
		return append(out, bridge.Values(m, series, func(s metrics.Sample) uint64 { return s.Value.Uint64() }))
	case metrics.KindFloat64:
		return append(out, bridge.Values(m, series, func(s metrics.Sample) float64 { return s.Value.Float64() }))
	case metrics.KindFloat64Histogram:
		m.Units = pcp.Count
		bucket, count := m, m
		bucket.Suffix, count.Suffix = "_bucket", "_count"
		return append(out, bridge.Steps(bucket, series, bridge.Bound, buckets), bridge.Values(count, series, total))
	default: // a kind from a later release, which package metrics says to ignore
		return out
	}
}

func buckets(s metrics.Sample) []bridge.Step[uint64] {
	h := s.Value.Float64Histogram()
	steps := bridge.Accumulate(h.Buckets[1:], h.Counts, 0)
	unit := units(s.Name)
	for i := range steps[:len(steps)-1] {
		steps[i].At = largestBelow(steps[i].At, unit)
	}
	return steps
}

// largestBelow returns the largest observation that is less than bound. The
// runtime's upper bounds are exclusive, and it counts whole bytes and nanoseconds.
func largestBelow(bound float64, unit pcp.Units) float64 {
	switch unit {
	case pcp.Bytes:
		return bound - 1
	case pcp.Seconds:
		return (math.Round(bound*1e9) - 1) / 1e9
	default:
		return math.Nextafter(bound, math.Inf(-1))
	}
}

func total(s metrics.Sample) (n uint64) {
	for _, count := range s.Value.Float64Histogram().Counts {
		n += count
	}
	return n
}
