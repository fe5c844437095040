package pmda

import (
	"context"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/histogram"
)

// A Histogram counts observations, such as the durations of requests, in buckets.
// Serve one with [Histogram.Source], or one for each row of a [Map] with
// [KeyedMap.Histograms].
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

// Source returns a source, to be registered, of these metrics below m.Name:
//
//	count          the observations
//	sum            their sum, in m.Units
//	bucket         the observations in each bucket, which do not include those below it
//	p50, p90, p99  percentiles of what was observed since the client's last fetch
//	all.*          the same six over all series, as every histogram has them
//
// The instances of bucket are called "LOW-HIGH", from "-inf-0.0001" to "10-inf".
// PCP's Grafana plugin draws a heat map from that form.
//
// If observations may be negative, set m.Sem to [pcp.Instant]; it applies to the sums
// alone. If m.ID is pinned, count, sum and bucket take that item and the two after it.
func (h *Histogram) Source(m Metric) Source {
	source := &histogramSource{metric: m, single: true}
	if h != nil {
		h.load()
		source.list = func(context.Context) ([]namedHistogram, error) { return []namedHistogram{{Histogram: h}}, nil }
	}
	return source
}

// Histograms returns a source, to be registered, of the histogram that get finds
// in each of m's rows; a row for which it returns nil is left out. The metrics are
// those of [Histogram.Source].
//
// Count, sum and the percentiles have the instances of inDom, which may be shared with
// [KeyedMap.Table]. The buckets are called "ROW::LOW-HIGH", and have the labels of a struct
// key, or else the row's name as the label "row". The counters below all do not
// fall when a row is deleted, but lack what it has observed since they were last fetched.
func (m *KeyedMap[K, R]) Histograms(inDom *InDom, metric Metric, get func(*R) *Histogram) Source {
	if _, err := keyOf[K](); err != nil {
		return m.Table(inDom) // Registering it gives the error.
	}
	source := &histogramSource{metric: metric, inDom: inDom}
	if get != nil {
		source.list = func(context.Context) (list []namedHistogram, _ error) {
			for _, r := range m.snapshot() {
				if h := get(&r.row); h != nil && !r.deleted.Load() {
					list = append(list, namedHistogram{name: r.name, labels: r.labels, Histogram: h})
				}
			}
			return list, nil
		}
	}
	return source
}
