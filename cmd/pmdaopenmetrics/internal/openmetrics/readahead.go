package openmetrics

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/refresh/trees"
)

// Tools such as pminfo and pmprobe fetch many metrics in batches, and so would wait
// for one source after another. Once such a client has used up its budget of waiting,
// a scrape serves it for the whole of the maximum age, and the next is started in
// time to follow on.

const (
	// Keeping thousands of sources fresh would cost more time than it saves.
	maxAhead = 128
	// readAheadGap keeps a fetch from thousands of sources from going through them all for each.
	readAheadGap = 50 * time.Millisecond
)

// A reach is the sources that one client is expected to fetch from.
type reach struct {
	mu        sync.Mutex   // guards the fields below; it is taken before the agent's
	clusters  map[int]bool // of the sources that it has walked or fetched from
	all       bool         // it has had to wait for one that was not among those
	readAhead time.Time
}

// readAhead starts the scrapes that the client of ctx is likely to need after one of s.
// It reports whether the latest scrape of s serves this client even if it is stale.
func (s *source) readAhead(ctx context.Context) (young bool) {
	r := s.agent.reach.Get(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clusters == nil {
		r.clusters = map[int]bool{}
	}
	expected := r.clusters[s.cluster]
	r.clusters[s.cluster] = true
	if !trees.FetchOf(ctx).OverBudget {
		return false
	}
	young = s.young()
	if len(r.clusters) == 1 {
		return young // It has no others to wait for in turn.
	}
	widens := !r.all && !expected && !young
	if widens || time.Since(r.readAhead) >= readAheadGap {
		r.all = r.all || widens
		for _, next := range s.agent.ahead(s, r) {
			next.scrapeIfExpiring()
		}
		r.readAhead = time.Now()
	}
	return young
}

// ahead returns the sources within r that are listed next after s. The lock of r must be held.
func (a *agent) ahead(s *source, r *reach) (next []*source) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, other := range a.byName {
		if r.all || r.clusters[other.cluster] {
			next = append(next, other)
		}
	}
	// The names of neighbours may be mixed, so a few before s count too. The rest of
	// those wrap around to the end.
	start := s.place.Load() - maxAhead/8
	slices.SortFunc(next, func(a, b *source) int { return cmp.Compare(a.place.Load()-start, b.place.Load()-start) })
	return next[:min(len(next), maxAhead)]
}

// young reports whether the latest scrape succeeded, and ended within the maximum age.
func (s *source) young() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err == nil && time.Since(s.ended) < time.Duration(s.status.limits.MaxAge)
}

// scrapeIfExpiring starts the next scrape of a healthy source in time to end a little
// before the latest is too old.
func (s *source) scrapeIfExpiring() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maxAge := time.Duration(s.status.limits.MaxAge)
	if s.err == nil && s.setbacks == 0 && maxAge > 0 && time.Since(s.ended) >= maxAge-maxAge/5-s.took {
		s.startScrape()
	}
}

// yieldToFetch lets a fetch that was given the latest scrape collect its values before
// this one replaces them, so that all are from one document. A fetch that takes long is
// waiting for another source, and has collected nothing yet.
func (s *source) yieldToFetch(ctx context.Context, this *attempt) {
	s.mu.Lock()
	this.arrived = true
	fetchDone, limit := s.fetchDone, time.Duration(s.status.limits.MaxAge)/4
	s.mu.Unlock()
	if fetchDone != nil {
		waitFor(ctx, fetchDone, time.Now().Add(limit))
	}
}
