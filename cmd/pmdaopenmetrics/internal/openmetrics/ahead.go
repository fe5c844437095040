package openmetrics

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/refresh/trees"
)

const (
	// Keeping thousands of sources fresh would cost more time than it saves.
	maxAhead = 128
	// aheadGap keeps a fetch from thousands of sources from going through them all for each.
	aheadGap = 50 * time.Millisecond
)

// A usage is the sources that one client is expected to fetch from.
type usage struct {
	mu        sync.Mutex        // guards the fields below; it is taken before the agent's
	fetched   map[int]time.Time // by cluster, its last fetch; zero for a source that it has only walked
	all       bool              // it has had to wait for a source that was not among those
	lastAhead time.Time
}

// scrapeAhead starts the scrapes that the client of ctx is likely to need after this request
// to s. It reports whether the last scrape of s serves the client even if another is due.
//
// Tools such as pminfo fetch many metrics in batches, and so would wait for one source after
// another. Once such a client has used up its budget of waiting, a scrape serves it for the
// whole of the maximum age, and the next is started in time to follow on.
func (s *source) scrapeAhead(ctx context.Context, last refresh.Health) (served bool) {
	u, fetch := client.Local[usage](client.From(ctx), s.agent), trees.FetchOf(ctx)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.fetched == nil {
		u.fetched = map[int]time.Time{}
	}
	before, expected := u.fetched[s.ids.Cluster]
	if u.fetched[s.ids.Cluster] = before; fetch.Done == nil {
		return false
	}
	u.fetched[s.ids.Cluster] = time.Now()
	if last.Err == nil && last.Took > s.agent.wait() && !before.IsZero() {
		return s.scrapeForNextSample(time.Since(before), last)
	}
	if !fetch.OverBudget {
		return false
	}
	young := last.Err == nil && time.Since(last.Ended) < s.maxAge()
	widens := !u.all && !expected && !young
	if len(u.fetched) > 1 && (widens || time.Since(u.lastAhead) >= aheadGap) {
		u.all, u.lastAhead = u.all || widens, time.Now()
		for _, next := range s.agent.listedAfter(s, u) {
			next.scrapeIfExpiring()
		}
	}
	return young
}

// scrapeForNextSample is for a source that takes longer than a request can wait. It times a
// scrape to end shortly before a client's next sample, and reports whether the last one did.
func (s *source) scrapeForNextSample(interval time.Duration, last refresh.Health) (inTime bool) {
	lifetime := s.maxAge() + last.Took
	pause := interval - last.Took - lifetime/3
	if pause <= 0 {
		return false // The client's own requests keep the source busy.
	}
	time.AfterFunc(pause, func() { s.job.Start(lifetime / 4) })
	return time.Since(last.Ended) < lifetime
}

// listedAfter returns the sources within u that a walk lists next after s. The lock of u must be held.
func (a *agent) listedAfter(s *source, u *usage) (next []*source) {
	for _, other := range a.sources() {
		if _, used := u.fetched[other.ids.Cluster]; used || u.all {
			next = append(next, other)
		}
	}
	// The names of neighbours may be mixed, so a few before s count too. The rest of
	// those wrap around to the end.
	start := s.place.Load() - maxAhead/8
	slices.SortFunc(next, func(a, b *source) int { return cmp.Compare(a.place.Load()-start, b.place.Load()-start) })
	return next[:min(len(next), maxAhead)]
}

// scrapeIfExpiring starts the next scrape of a healthy source in time to end a little
// before the last is too old.
func (s *source) scrapeIfExpiring() {
	if last, maxAge := s.job.State(), s.maxAge(); last.Err == nil && last.Took <= s.agent.wait() && maxAge > 0 {
		s.job.Start(maxAge - maxAge/5 - last.Took)
	}
}
