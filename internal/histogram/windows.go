package histogram

import (
	"maps"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
)

const (
	// firstWindow is the least time that a client's first fetch covers.
	firstWindow = time.Minute
	// maxSnapshots bounds the memory for any number of clients.
	maxSnapshots = 16
)

// A snapshot is the series of a histogram at one moment.
type snapshot struct {
	at     time.Time
	series []Series
	byName map[string]int // nil until a series is not where it is expected
}

// find returns the reading of a series that is probably the i'th, or an empty one.
func (s *snapshot) find(name string, i int) Reading {
	if s == nil {
		return Reading{}
	}
	if i < len(s.series) && s.series[i].Name == name {
		return s.series[i].Reading
	}
	if s.byName == nil {
		s.byName = make(map[string]int, len(s.series))
		for i := range s.series {
			s.byName[s.series[i].Name] = i
		}
	}
	if i, found := s.byName[name]; found {
		return s.series[i].Reading
	}
	return Reading{}
}

// A reader is one client's interest in one part. A client may fetch each part in a
// request of its own, or at an interval of its own.
type reader struct {
	client *client.Client
	part   string
}

// windows remembers where the time of each reader's next percentile begins.
type windows struct {
	last map[reader]*snapshot

	// A first fetch begins at older. Newer takes its place when it is old enough.
	older, newer *snapshot
	latest       *snapshot
}

// advance returns where the time of r begins, and has its next begin now.
func (w *windows) advance(r reader, now *snapshot) *snapshot {
	if w.newer == nil || now.at.Sub(w.newer.at) >= firstWindow {
		w.older, w.newer = w.newer, now
	}
	start, known := w.last[r]
	if !known {
		start = w.older
	}
	if r.client == nil {
		return start
	}
	if w.last == nil {
		w.last = map[reader]*snapshot{}
	}
	if w.last[r] = now; w.latest != now {
		w.latest = now
		w.thin()
	}
	return start
}

// thin forgets clients that have left. If there are still too many snapshots, the two
// that are closest in time become the earlier one, so that no observation is missed.
func (w *windows) thin() {
	maps.DeleteFunc(w.last, func(r reader, _ *snapshot) bool { return r.client.Context().Err() != nil })
	kept := slices.SortedFunc(maps.Values(w.last), func(a, b *snapshot) int { return a.at.Compare(b.at) })
	kept = slices.DeleteFunc(slices.Compact(kept), func(s *snapshot) bool { return s == w.latest })
	if len(kept) <= maxSnapshots { // The reader's other parts may be about to leave one.
		return
	}
	closest := 1
	for i := 2; i < len(kept); i++ {
		if kept[i].at.Sub(kept[i-1].at) < kept[closest].at.Sub(kept[closest-1].at) {
			closest = i
		}
	}
	for r, s := range w.last {
		if s == kept[closest] {
			w.last[r] = kept[closest-1]
		}
	}
}
