package openmetrics

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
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

// A usage is what one client has asked of all the sources. It has no lock, as the
// thousands of refreshes for one fetch would queue for that.
type usage struct {
	sources   atomic.Int64 // that it has walked or fetched from
	lastAhead atomic.Int64 // in Unix nanoseconds
}

// A use is what one client has asked of one source. Only the source's refreshes use it.
type use struct {
	counted bool      // in the client's usage
	fetched time.Time // when it last did
	missed  bool      // a fetch has given up on a scrape, and the source has not shown itself to be the cause
}

// scrapeAhead starts the scrapes that the client of ctx is likely to need after this request
// to s. It reports whether the last scrape of s serves the client even if another is due.
func (s *source) scrapeAhead(ctx context.Context, last refresh.Health) (_ *use, served bool) {
	c, fetch := client.From(ctx), trees.FetchOf(ctx)
	all, this := client.Local[usage](c, s.agent), client.Local[use](c, s.ids)
	if !this.counted {
		this.counted = true
		all.sources.Add(1)
	}
	if fetch.Done == nil {
		return this, false
	}
	// If the client cannot wait for a scrape, one is timed to end shortly before its next sample.
	before, now, wait := this.fetched, time.Now(), s.agent.wait()
	this.fetched, this.missed = now, this.missed && last.Err == nil && last.Took <= wait
	pause := now.Sub(before) - last.Took - wait/2
	if last.Err == nil && (last.Took > wait || this.missed) && !before.IsZero() && pause > 0 {
		time.AfterFunc(pause, func() { s.job.Start(0) })
		return this, s.isRecent(last, now)
	}
	if !fetch.OverBudget {
		return this, false
	}
	// Tools such as pminfo fetch many metrics in batches, and so would wait for one source after
	// another. Once such a client has used up its budget of waiting, a scrape serves it for the
	// whole of the maximum age, and the next is started in time to follow on.
	if all.sources.Load() > 1 && now.UnixNano()-all.lastAhead.Load() >= int64(aheadGap) {
		all.lastAhead.Store(now.UnixNano())
		s.scrapeNextInWalk()
	}
	return this, last.Err == nil && now.Sub(last.Ended) < s.maxAge()
}

// scrapeBelow starts the scrapes of the sources below the name of s. Their trees are refreshed
// only after that of s, which takes all of a request's time if it hangs.
func (s *source) scrapeBelow() {
	if below := s.below.Load(); below != nil {
		for _, inner := range *below {
			inner.job.Start(inner.maxAge())
		}
	}
}

// scrapeNextInWalk starts the scrapes of the healthy sources that a walk lists after s,
// each in time to end a little before its last is too old.
func (s *source) scrapeNextInWalk() {
	// The names of neighbours may be mixed, so a few before s count too. The rest of
	// those wrap around to the end.
	all, start := s.agent.sources(), s.place.Load()-maxAhead/8
	slices.SortFunc(all, func(a, b *source) int { return cmp.Compare(a.place.Load()-start, b.place.Load()-start) })
	for _, next := range all[:min(len(all), maxAhead)] {
		if last, maxAge := next.job.State(), next.maxAge(); last.Err == nil && last.Took <= s.agent.wait() && maxAge > 0 {
			next.job.Start(maxAge - maxAge/5 - last.Took)
		}
	}
}
