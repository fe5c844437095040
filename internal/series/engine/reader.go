package engine

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

var errMissing = fmt.Errorf("missing from a reading that partly failed: %w", pcp.ErrAgain)

// A Sample is one series of a metric, as a client finds it.
type Sample struct {
	Text   packed.Text
	With   labelset.Extra // what tells apart the samples that one Text gives, or ""
	Value  Value
	String string // the value, if it is one
	Absent bool   // the series has no value now
}

// Packed implements packed.Row.
func (s Sample) Packed() packed.Text {
	if s.With == "" {
		return s.Text
	}
	return s.With.AddTo(s.Text)
}

// Computed are series whose values depend on when they are read. The Set is locked
// for reading while they are.
type Computed interface {
	// Each visits the samples of the metric that d describes.
	Each(d *Desc, now time.Time, visit func(Sample))

	// Histograms yields the series from which buckets and percentiles are served. The
	// counts of each reading are valid until the next.
	Histograms(now time.Time) iter.Seq2[packed.Text, histogram.Series]
}

// A Reader gives a client the metrics of a Set, all as of one moment.
type Reader struct {
	set      *Set
	client   *client.Client
	fetching bool
	now      time.Time
}

// Read keeps s from changing until Done. Only a client that is fetching has values
// for percentiles, and moves their window on.
func (s *Set) Read(c *client.Client, fetching bool) Reader {
	s.mu.RLock()
	return Reader{s, c, fetching, time.Now()}
}

// Done ends a reading.
func (r Reader) Done() { r.set.mu.RUnlock() }

// Each visits the samples of m.
func (r Reader) Each(m *Metric, visit func(Sample)) error {
	switch {
	case m.Derived:
		return m.histogram.each(r, m.part, visit)
	case m.missing:
		return errMissing
	case m.computed != nil && m.Step == Bound:
		eachBucket(m.computed.Histograms(r.now), visit)
	case m.computed != nil:
		m.computed.Each(&m.Desc, r.now, visit)
	default:
		m.eachStored(visit)
	}
	return nil
}

func (m *Metric) eachStored(visit func(Sample)) {
	for text, row := range m.rows.All() {
		switch {
		case row.value == 0:
		case m.Type == pcp.TypeString:
			visit(Sample{Text: text, String: m.texts[row.value.get()]})
		default:
			visit(Sample{Text: text, Value: row.value.get()})
		}
	}
}

// eachBucket visits the count up to each bound of each series.
func eachBucket(all iter.Seq2[packed.Text, histogram.Series], visit func(Sample)) {
	var bounds []float64
	var labels []labelset.Extra
	for text, s := range all {
		if labels == nil || !slices.Equal(s.Bounds, bounds) {
			bounds, labels = s.Bounds, labels[:0]
			for _, bound := range append(slices.Clip(bounds), math.Inf(1)) {
				labels = append(labels, labelset.NewExtra(labelset.Step(Bound, bound)))
			}
		}
		below := 0.0
		for i, label := range labels {
			below += s.Counts[i]
			visit(Sample{Text: text, With: label, Value: Value(histogram.Whole(below))})
		}
	}
}
