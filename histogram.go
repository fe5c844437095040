package pmda

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/histogram"
)

// A Histogram counts observations, such as the durations of requests, in buckets.
// Serve one with [Histogram.Source], or one for each row of a [Map] with
// [Map.Histograms].
//
// The zero Histogram is ready to use and must not be copied afterwards. It is
// safe for concurrent use, and a fetch never blocks it.
type Histogram struct {
	// Bounds are the upper bounds of the buckets, in any order. A bucket includes
	// its bound, and one more takes all that is above them. The default suits
	// seconds: 1, 2.5 and 5 times each power of ten, from 0.0001 to 10.
	// Set Bounds before the Histogram is first used.
	Bounds []float64

	buckets atomic.Pointer[histogram.Buckets]
}

// Observe counts v. It takes no lock, and allocates only if it is the first use
// of h. NaN is ignored, and an infinity is counted but left out of the sum.
func (h *Histogram) Observe(v float64) {
	buckets := h.buckets.Load()
	if buckets == nil {
		buckets = h.load()
	}
	buckets.Observe(v)
}

func (h *Histogram) load() *histogram.Buckets {
	if h.buckets.Load() == nil {
		h.buckets.CompareAndSwap(nil, histogram.New(h.Bounds))
	}
	return h.buckets.Load()
}

// Source returns a source, to be registered, of three counters below m.Name:
//
//	count   the observations
//	sum     their sum, in m.Units
//	bucket  the observations in each bucket, which do not include those below it
//
// The instances of bucket are called "LOW-HIGH", from "-inf-0.0001" to "10-inf".
// PCP's Grafana plugin draws a heat map from that form.
//
// If observations may be negative, set m.Sem to [pcp.Instant]; it applies to sum
// alone. If m.ID is pinned, the three take that item and the two after it.
func (h *Histogram) Source(m Metric) Source {
	read := OncePerFetch(func(context.Context) ([]histogramRow, error) {
		return []histogramRow{newHistogramRow(h)}, nil
	})
	totals := &Group[histogramRow]{Columns: totalColumns(m), Collect: func(ctx context.Context) (histogramRow, error) {
		rows, err := read(ctx)
		if err != nil {
			return histogramRow{}, err
		}
		return rows[0], nil
	}}
	if h != nil {
		h.load()
	}
	return &histogramSource{m.Name, h != nil, totals, bucketTable(m, 0, read)}
}

// Histograms returns a source, to be registered, of the histogram that get finds
// in each of m's rows; a row for which it returns nil is left out. The metrics are
// those of [Histogram.Source].
//
// Count and sum have the instances of inDom, which may be shared with [Map.Table].
// The buckets are called "ROW::LOW-HIGH", and have the row's name as the label "row".
func (m *Map[R]) Histograms(inDom *InDom, metric Metric, get func(*R) *Histogram) Source {
	read := OncePerFetch(func(context.Context) (rows []histogramRow, _ error) {
		for _, r := range m.snapshot() {
			if h := get(&r.row); h != nil && !r.deleted.Load() {
				rows = append(rows, newHistogramRow(h, r.name))
			}
		}
		return rows, nil
	})
	totals := &Table[histogramRow]{InDom: inDom, Columns: totalColumns(metric), Collect: func(ctx context.Context, out *Rows[histogramRow]) error {
		rows, err := read(ctx)
		for _, row := range rows {
			out.Add(row.name[0], row)
		}
		return err
	}}
	return &histogramSource{metric.Name, get != nil, totals, bucketTable(metric, cmp.Or(inDom, &InDom{}).Expire, read)}
}
