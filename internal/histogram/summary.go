// Package histogram counts observations in buckets, and derives percentiles and
// totals from the buckets of any histogram, wherever they were counted.
package histogram

import (
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
)

// A Series is one series of a histogram, with all that it has observed.
type Series struct {
	Name string // differs from that of the others
	Reading

	// Idle, if not nil, has the counts that stand in for a time without observations.
	// A pushed histogram passes those of its last push until the next is overdue.
	Idle []float64
}

// A Summary is what must be remembered of one histogram between fetches. The zero
// Summary is ready to use, and holds nothing until a [View] is asked for a value.
// It is safe for concurrent use.
type Summary struct {
	mu      sync.Mutex // guards the fields below, and those of each View
	windows windows
	total   total
}

// A View is a histogram as one request finds it. It is safe for concurrent use.
type View struct {
	summary *Summary
	client  *client.Client
	now     *snapshot
	since   map[string]*snapshot // by the suffix of a part; nil stands for the start
	all     map[*snapshot]Reading
	room    []float64
}

// View returns the view that c has of series, which were read at that time. It keeps
// them, so they must not change. All parts of one request should share a View.
func (s *Summary) View(c *client.Client, at time.Time, series []Series) *View {
	return &View{summary: s, client: c, now: &snapshot{at: at, series: series}}
}

// Len returns the number of series.
func (v *View) Len() int { return len(v.now.series) }

// Percentile returns a part's value for the i'th series, if it has one. It covers
// the time since the client last asked for that part.
func (v *View) Percentile(p Part, i int) (float64, bool) {
	v.summary.mu.Lock()
	defer v.summary.mu.Unlock()
	return v.recent(v.start(p), i).Quantile(p.quantile)
}

// AllPercentile is Percentile for all series together.
func (v *View) AllPercentile(p Part) (float64, bool) {
	bounds := v.Total().Bounds
	v.summary.mu.Lock()
	defer v.summary.mu.Unlock()
	start := v.start(p)
	all, known := v.all[start]
	if !known {
		all = Reading{Bounds: bounds, Counts: make([]float64, len(bounds)+1)}
		for i := range v.now.series {
			v.recent(start, i).spreadOver(bounds, all.Counts)
		}
		v.all[start] = all
	}
	return all.Quantile(p.quantile)
}

// Total returns all that the series have observed, including those that have gone
// or begun again since the first call. It has the bounds of them all.
func (v *View) Total() Reading {
	v.summary.mu.Lock()
	defer v.summary.mu.Unlock()
	return v.summary.total.update(v.now)
}

// start returns the snapshot at which a part's time begins.
func (v *View) start(p Part) *snapshot {
	start, known := v.since[p.Suffix]
	if !known {
		if v.since == nil {
			v.since, v.all = map[string]*snapshot{}, map[*snapshot]Reading{}
		}
		start = v.summary.windows.advance(reader{v.client, p.Suffix}, v.now)
		v.since[p.Suffix] = start
	}
	return start
}

// recent returns what the i'th series has observed since start. It is valid until the next call.
func (v *View) recent(start *snapshot, i int) Reading {
	s := &v.now.series[i]
	recent := s.Since(start.find(s.Name, i), v.room)
	if v.room = recent.Counts; s.Idle != nil && recent.Count() == 0 {
		recent.Counts = s.Idle
	}
	return recent
}
