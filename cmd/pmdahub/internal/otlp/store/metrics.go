package store

import (
	"iter"
	"time"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

// declare brings the family's metrics in the set up to date. It never has fewer than before.
func (f *family) declare(w *engine.Writer) {
	var labels pcp.Labels
	for _, l := range [][2]string{{"otel_scope_name", f.stream.Scope.Name}, {"otel_scope_version", f.stream.Scope.Version}} {
		if l[1] != "" {
			labels = append(labels, pcp.NewLabel(l[0], l[1]).Optional())
		}
	}
	f.metrics = nil
	f.stream.Declare(w, labels, func(d *engine.Desc) *engine.Metric {
		d.Rank, d.Variant = f.serial, d.Variant+f.variant
		m := w.Compute(d, f)
		f.metrics = append(f.metrics, m)
		return m
	})
}

// Each implements [engine.Computed].
func (f *family) Each(d *engine.Desc, now time.Time, visit func(engine.Sample)) {
	f.rows.each(d.Suffix, f.service.horizon(now), visit)
}

// Histograms implements [engine.Computed].
func (f *family) Histograms(now time.Time) iter.Seq2[packed.Text, histogram.Series] {
	return func(yield func(packed.Text, histogram.Series) bool) {
		if d, is := f.rows.(*distributions); is {
			h := f.service.horizon(now)
			var s histogram.Series
			for text, row := range d.served(h) {
				if s.Name, s.Reading, s.Idle = text.Name(), row.At(h.now, s.Counts), row.Recent(h.now); !yield(text, s) {
					return
				}
			}
		}
	}
}
