package openmetrics

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
)

const (
	// maxFailureAge lets a source whose values may be old recover promptly all the same.
	maxFailureAge = time.Second
	// A document that is refused is not fetched again for restPerParse times as
	// long as reading it took, up to longestParseRest.
	restPerParse     = 10
	longestParseRest = 30 * time.Second
)

// A source decides when to scrape. Scrapes run in the background, one at a
// time, and requests wait for them as long as is useful.
type source struct {
	agent   *agent
	log     *slog.Logger
	cluster int
	tree    *pmda.Tree
	place   atomic.Uint64 // in a walk, which lists sources in the order of their first success; 0 until then

	mu         sync.Mutex // guards the fields below; it is taken after the agent's, and before the reader's
	metrics    *metricSet
	described  bool // whether the carried metrics are
	reader     *reader
	running    *attempt // nil between scrapes
	began      time.Time
	ended      time.Time     // of the latest scrape that succeeded
	took       time.Duration // by that one
	freshUntil time.Time
	err        error // of the latest scrape
	setbacks   int   // slow failures and outlasted requests, since it last succeeded in time
	status     status
	fetchDone  <-chan struct{} // of the last fetch that needed no scrape
}

// An attempt is a scrape that is under way, or waiting for its turn.
type attempt struct {
	cancel  context.CancelFunc
	await   func()        // closes awaited, once
	awaited chan struct{} // closed when a request waits for the scrape
	done    chan struct{}

	// The source's lock guards these.
	started time.Time // when its turn came
	arrived bool      // whether it has its document
	err     error
}

func newSource(a *agent, name string, numbers *ids.Source) *source {
	s := &source{agent: a, log: a.log.With("source", name), cluster: numbers.Cluster()}
	s.status = status{name: name, cluster: s.cluster, text: statusUnknown}
	s.metrics = newMetricSet(a, s.log, name, numbers)
	s.tree = &pmda.Tree{Prefix: s.metrics.prefix, Refresh: s.refresh}
	return s
}

// configure loads the source's settings if its files have changed, or could not be read.
func (s *source) configure(entry config.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	same := s.reader != nil && s.reader.entry == entry
	if same && !s.reader.unreadable() {
		return
	}
	r := s.agent.newReader(entry, s.metrics.numbers)
	if same && r.unreadable() {
		return
	}
	s.abandon()
	s.reader, s.status.limits = r, r.settings.Limits
	s.began, s.ended, s.freshUntil, s.err, s.setbacks = time.Time{}, time.Time{}, time.Time{}, nil, 0
	for _, warning := range r.settings.Warnings {
		s.log.Warn("problem in the settings", "file", entry.Path, "error", warning)
	}
}

// path returns the file that defines the source.
func (s *source) path() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader.entry.Path
}

// remove withdraws the source for good, and returns its counters.
func (s *source) remove() counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandon()
	s.reader = nil
	s.agent.reg.Unregister(s.tree)
	s.metrics.withdraw()
	return s.status.counters
}

// abandon stops using the current reader.
func (s *source) abandon() {
	switch {
	case s.running != nil:
		s.running.cancel()
		s.running = nil
	case s.reader != nil:
		s.reader.close()
	}
}

func (s *source) currentStatus() status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *source) scrapeIfIdle(idle time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.began) > idle {
		s.scrapeIfStale()
	}
}

// scrapeIfStale starts a scrape unless one is under way or the latest will do.
// The lock must be held.
func (s *source) scrapeIfStale() {
	if !time.Now().Before(s.freshUntil) {
		s.startScrape()
	}
}

// startScrape starts a scrape unless one is under way. The lock must be held.
func (s *source) startScrape() {
	if s.running != nil || s.reader == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.agent.ctx)
	awaited := make(chan struct{})
	s.running = &attempt{cancel: cancel, await: sync.OnceFunc(func() { close(awaited) }), awaited: awaited, done: make(chan struct{})}
	s.running.err = context.Canceled // It stays so if the scrape is abandoned.
	s.began = time.Now()
	s.status.calls++
	go s.scrape(ctx, s.running, s.reader)
}

// describeCarried calls the metricSet's method once. The lock must be held.
func (s *source) describeCarried() {
	if !s.described && s.reader != nil {
		s.described = true
		s.metrics.describeCarried(&s.reader.settings.Rules)
	}
}

func (s *source) scrape(ctx context.Context, this *attempt, r *reader) {
	defer close(this.done)
	defer this.cancel()
	result := s.readInTurn(ctx, this, r)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != this || ctx.Err() != nil {
		r.close()
		return
	}
	s.describeCarried()
	now, maxAge := time.Now(), time.Duration(r.settings.Limits.MaxAge)
	if took := now.Sub(this.started); result.err == nil {
		if s.place.Load() == 0 {
			s.place.Store(s.agent.listed.Add(1))
		}
		s.metrics.update(r, &result.Report)
		if took <= s.agent.fairWait() {
			s.setbacks = 0
		} else if s.setbacks > 0 {
			s.setbacks++
		}
		s.ended, s.took = time.Now(), took
		s.freshUntil = freshUntil(this.started, s.ended, maxAge)
	} else {
		if took > waitAfterSetbacks || s.setbacks > 0 {
			s.setbacks++
		}
		s.freshUntil = freshUntil(this.started, now, min(maxAge, maxFailureAge)).Add(min(restPerParse*result.parseTime, longestParseRest))
	}
	s.running, s.err, this.err = nil, result.err, result.err
	s.record(result)
}

// readInTurn waits until the agent has room for one more scrape, and then reads.
func (s *source) readInTurn(ctx context.Context, this *attempt, r *reader) result {
	done, err := s.agent.capacity.admit(ctx, this.awaited)
	if err != nil {
		return result{err: err}
	}
	defer done()
	s.mu.Lock()
	this.started = time.Now()
	s.mu.Unlock()

	s.agent.scraping.RLock()
	defer s.agent.scraping.RUnlock()
	return r.read(ctx, func() { s.yieldToFetch(ctx, this) })
}

// freshUntil stops a little short of maxAge, so that a client that samples at
// just that interval never gets the same scrape twice. A slow scrape would be
// stale on arrival, so it counts from its end.
func freshUntil(began, ended time.Time, maxAge time.Duration) time.Time {
	return began.Add(max(maxAge-maxAge/10, ended.Sub(began)+maxAge/2))
}
