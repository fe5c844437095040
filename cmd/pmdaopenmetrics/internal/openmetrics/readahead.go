package openmetrics

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
)

// Clients such as pminfo and pmprobe fetch many metrics in batches, and so would
// wait for one source after another. Once a client has waited this long and goes
// on to a source that is new to it, all that are new to it are scraped side by side.
const readAheadAfter = 250 * time.Millisecond

// A progress is how far one client has come through the sources.
type progress struct {
	mu          sync.Mutex // guards the fields below
	fetched     map[*ids.Source]bool
	waited      time.Duration // since the last reading ahead
	waitedUntil time.Time
}

// noteFetch notes that the client of ctx has fetched a metric of a source.
func (a *agent) noteFetch(ctx context.Context, source *ids.Source) {
	p := a.progress.Get(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetched == nil {
		p.fetched = map[*ids.Source]bool{}
	}
	p.fetched[source] = true
}

// addWait counts a wait that has just ended. Waits side by side count once.
func (p *progress) addWait(began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.waited += min(now.Sub(began), now.Sub(p.waitedUntil))
	p.waitedUntil = now
}

// takeReadAhead reports whether to read ahead, now that the client has to wait
// for source. If so, it returns the sources that need none.
func (p *progress) takeReadAhead(source *ids.Source) (fetched map[*ids.Source]bool, due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waited < readAheadAfter || p.fetched[source] {
		return nil, false
	}
	p.waited = 0
	return maps.Clone(p.fetched), true
}

// readAhead starts the scrapes that a client which waits for next is likely to need after it.
func (a *agent) readAhead(p *progress, next *source) {
	fetched, due := p.takeReadAhead(next.metrics.numbers)
	if !due {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.byName {
		if !fetched[s.metrics.numbers] {
			s.scrapeAhead()
		}
	}
}
