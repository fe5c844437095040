package openmetrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/scrape"
	"github.com/pmdago/pmda/pcp"
)

// patienceAfterTimeout is how long requests wait for a source whose last scrape
// timed out. All of pmcd's clients wait with them.
const patienceAfterTimeout = 250 * time.Millisecond

// maxFailureAge lets a source whose values may be old recover promptly all the same.
const maxFailureAge = time.Second

// A source decides when to scrape. Scrapes run in the background, one at a
// time, and requests wait for them as long as is useful.
type source struct {
	agent   *agent
	log     *slog.Logger
	cluster int
	tree    *pmda.Tree
	metrics *metricSet

	mu         sync.Mutex
	reader     *reader
	running    *attempt // nil between scrapes
	began      time.Time
	freshUntil time.Time
	err        error // of the latest scrape
	status     status
}

// An attempt is a scrape under way.
type attempt struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

func newSource(a *agent, name string, numbers *ids.Source) *source {
	s := &source{agent: a, log: a.log.With("source", name), cluster: numbers.Cluster()}
	s.status = status{name: name, cluster: s.cluster, text: "unknown"}
	s.metrics = newMetricSet(a, name, numbers)
	s.tree = &pmda.Tree{Prefix: s.metrics.prefix, Refresh: s.refresh}
	return s
}

// configure loads the source's settings if its files have changed.
func (s *source) configure(entry config.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reader != nil && s.reader.entry == entry {
		return
	}
	s.abandon()
	s.reader = newReader(entry, s.agent.limits, s.metrics.numbers)
	s.status.limits = s.reader.settings.Limits
	s.began, s.freshUntil, s.err = time.Time{}, time.Time{}, nil
	for _, warning := range s.reader.settings.Warnings {
		s.log.Warn("problem in the settings", "file", entry.Path, "error", warning)
	}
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

// scrapeIfStale returns the scrape to wait for, or nil if the latest will do.
func (s *source) scrapeIfStale() *attempt {
	if s.running == nil && s.reader != nil && !time.Now().Before(s.freshUntil) {
		ctx, cancel := context.WithCancel(s.agent.ctx)
		s.running, s.began = &attempt{cancel: cancel, done: make(chan struct{})}, time.Now()
		s.status.calls++
		go s.scrape(ctx, s.running, s.reader)
	}
	return s.running
}

// refresh succeeds once the source has values that are young enough to serve.
func (s *source) refresh(ctx context.Context, _ *pmda.Registry) error {
	s.mu.Lock()
	running, err, began := s.scrapeIfStale(), s.err, s.began
	s.mu.Unlock()

	if running != nil {
		if errors.Is(err, scrape.ErrTimeout) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, began.Add(patienceAfterTimeout))
			defer cancel()
		}
		select {
		case <-running.done:
			err = running.err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return pcp.ErrAgain // the status has the cause
	}
	return nil
}

func (s *source) scrape(ctx context.Context, this *attempt, r *reader) {
	defer close(this.done)
	defer this.cancel()
	s.agent.scraping.RLock()
	result := r.read(ctx)
	s.agent.scraping.RUnlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if this.err = result.err; s.running != this || ctx.Err() != nil {
		this.err = context.Canceled
		r.close()
		return
	}
	maxAge := time.Duration(r.settings.Limits.MaxAge)
	if result.err == nil {
		s.metrics.update(r, &result.Report)
	} else {
		maxAge = min(maxAge, maxFailureAge)
	}
	s.running, s.err = nil, result.err
	s.freshUntil = freshUntil(s.began, time.Now(), maxAge)
	s.record(result)
}

// freshUntil stops a little short of maxAge, so that a client that samples at
// just that interval never gets the same scrape twice. A slow scrape would be
// stale on arrival, so it counts from its end.
func freshUntil(began, ended time.Time, maxAge time.Duration) time.Time {
	return began.Add(max(maxAge-maxAge/10, ended.Sub(began)+maxAge/2))
}

// record updates the status, and logs when a source starts or stops having trouble.
func (s *source) record(r result) {
	st := &s.status
	wasFailing, hadBadLines := st.failing, st.badLines > 0
	st.add(counters{fetchTime: r.fetchTime, parseTime: r.parseTime})
	st.code, st.size, st.series, st.badLines, st.overwritten = r.code, r.size, r.Series, r.BadLines, r.Overwritten

	switch st.failing = r.err != nil; {
	case st.failing:
		st.failures++
		st.text = fmt.Sprintf("failed to fetch URL or execute script %s: %v", s.reader.entry.Path, r.err)
	case r.BadLines > 0:
		st.text = fmt.Sprintf("success, but skipped %d of the lines; first, %v", r.BadLines, r.FirstBad)
	default:
		st.text = "success"
	}

	level := slog.LevelDebug
	if st.failing && !wasFailing || st.badLines > 0 && !hadBadLines {
		level = slog.LevelWarn
	} else if wasFailing && !st.failing {
		level = slog.LevelInfo
	}
	s.log.Log(s.agent.ctx, level, "scraped", "status", st.text, "series", st.series, "took", time.Since(s.began))
	for _, warning := range r.Warnings {
		s.log.Warn("problem in the document", "error", warning)
	}
}
