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
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

// New returns a source that serves every metric of the running release of Go
// below prefix, which should hold no other metrics. Each fetch reads the
// runtime once, without stopping the world.
func New(prefix string) pmda.Source {
	all := metrics.All()
	descs, samples := make([]engine.Desc, len(all)), make([]metrics.Sample, len(all))
	for i, d := range all {
		descs[i], samples[i].Name = describe(d), d.Name
	}
	return engine.Gather(prefix, func(_ context.Context, w *engine.Writer) error {
		metrics.Read(samples)
		for i, sample := range samples {
			write(w, descs[i], sample.Value)
		}
		return nil
	})
}

var respell = strings.NewReplacer("/", ".", ":", "_", "-", "_")

func describe(d metrics.Description) engine.Desc {
	summary, _, _ := strings.Cut(d.Description, ". ")
	m := engine.Desc{
		Family: respell.Replace(strings.TrimPrefix(d.Name, "/")),
		Help:   strings.TrimSuffix(summary, ".") + "\n" + d.Description + "\nIn runtime/metrics, this is " + d.Name + ".",
		Sem:    pcp.Instant,
		Units:  units(d.Name),
		Type:   pcp.TypeUint64,
	}
	if d.Cumulative {
		m.Sem, m.PerProcess = pcp.Counter, true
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

func write(w *engine.Writer, d engine.Desc, v metrics.Value) {
	switch v.Kind() {
	case metrics.KindUint64:
		w.Sample(w.Metric(&d), nil, engine.ValueOf(v.Uint64()))
	case metrics.KindFloat64:
		d.Type = pcp.TypeFloat64
		w.Sample(w.Metric(&d), nil, engine.ValueOf(v.Float64()))
	case metrics.KindFloat64Histogram:
		writeHistogram(w, d, v.Float64Histogram())
	default: // a kind from a later release, which package metrics says to ignore
	}
}

func writeHistogram(w *engine.Writer, d engine.Desc, h *metrics.Float64Histogram) {
	observed, steps := d.Units, histogram.Accumulate(nil, h.Buckets[1:], h.Counts, 0)
	for i := range steps[:len(steps)-1] {
		steps[i].At = largestBelow(steps[i].At, observed)
	}
	d.Suffix, d.Units = "_count", pcp.Count
	count := w.Metric(&d)
	d.Suffix, d.Step = "_bucket", engine.Bound
	bucket := w.Metric(&d)
	w.Summarize(bucket, count, nil, observed)
	engine.Steps(w, bucket, nil, steps)
	w.Sample(count, nil, engine.ValueOf(steps[len(steps)-1].Value))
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
