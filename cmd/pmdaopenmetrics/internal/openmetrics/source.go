package openmetrics

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/decode"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/pcp"
)

// maxFailureAge lets a source whose values may be old recover promptly all the same.
const maxFailureAge = time.Second

// A source is scraped in the background when requests need it, and they wait as long as is useful.
type source struct {
	agent   *agent
	ctx     context.Context // ends when the source is removed
	cancel  context.CancelFunc
	log     *slog.Logger
	ids     *ids.Source
	tree    *pmda.Tree
	job     refresh.Job[struct{}]
	metrics *decode.Source

	settings        atomic.Pointer[settings]
	began           atomic.Pointer[time.Time] // the latest scrape under these settings
	below           atomic.Pointer[[]*source] // those whose names lie below its own
	place           atomic.Uint64             // in a walk, which lists sources in the order of their first success; 0 until then
	describePythons func()                    // once

	// Only the job uses these.
	connection connection
	latest     result

	serving   sync.Mutex      // guards fetchDone, and is held while a document replaces the last
	fetchDone <-chan struct{} // of the last fetch that was served

	mu     sync.Mutex // guards status; it is taken after the agent's
	status status
}

// settings are one version of a source's files.
type settings struct {
	*config.Source
	entry   config.Entry
	invalid error // why they cannot be used
	labels  pcp.Labels
}

func newSource(a *agent, numbers *ids.Source) *source {
	s := &source{agent: a, log: a.log.With("source", numbers.Name), ids: numbers, metrics: decode.New(numbers, a.reg)}
	s.ctx, s.cancel = context.WithCancel(a.ctx)
	s.status = status{name: numbers.Name, cluster: numbers.Cluster, Text: "unknown"}
	s.tree = &pmda.Tree{Prefix: numbers.Prefix, Refresh: s.refresh}
	s.job.Run, s.job.Report, s.job.OnIdle = s.scrape, s.record, s.disconnect
	s.describePythons = sync.OnceFunc(func() { numbers.DescribePythons(&s.settings.Load().Rules) })
	return s
}

// configure loads the source's settings if its files have changed, or could not be read.
func (s *source) configure(entry config.Entry) {
	old := s.settings.Load()
	same := old != nil && old.entry == entry
	if same && !config.IsUnreadable(old.invalid) {
		return
	}
	loaded, err := config.Load(entry, s.agent.limits)
	if same && config.IsUnreadable(err) {
		return
	}
	s.settings.Store(&settings{loaded, entry, err, clusterLabels(entry.Name, loaded)})
	s.began.Store(nil)
	maxAge, pool := time.Duration(loaded.Limits.MaxAge), s.agent.requests
	if entry.Script {
		pool = s.agent.scripts
	}
	pause := min(maxAge, maxFailureAge)
	s.job.Reset(refresh.Policy{OnDemand: true, Interval: maxAge, Wait: s.agent.wait(), Backoff: refresh.Backoff{Shortest: pause, Longest: pause}, Pool: pool})
	for _, warning := range loaded.Warnings {
		s.log.Warn("problem in the settings", "file", entry.Path, "error", warning)
	}
}

func (s *source) maxAge() time.Duration { return time.Duration(s.settings.Load().Limits.MaxAge) }

// idleAfter is the age at which any request has the source scraped. It is positive, so that
// such a scrape heeds the pause after a failure.
func (s *source) idleAfter() time.Duration {
	if s.job.State().Err != nil {
		return max(time.Duration(s.agent.refresh), time.Millisecond)
	}
	return max(time.Duration(s.agent.refresh), s.maxAge(), time.Millisecond)
}

// remove withdraws the source for good, and returns its last status.
func (s *source) remove() status {
	s.agent.reg.Unregister(s.tree)
	s.metrics.Close()
	s.job.Reset(refresh.Policy{OnDemand: true})
	s.cancel()
	return s.currentStatus()
}

// refresh succeeds once the source has values that are young enough to serve.
// The status has the cause of any failure.
func (s *source) refresh(ctx context.Context, _ *pmda.Registry) error {
	s.describePythons()
	asked, last, fetchDone := time.Now(), s.job.State().Health, trees.FetchOf(ctx).Done
	use, served := s.scrapeAhead(ctx, last)
	if deadline, ok := ctx.Deadline(); ok && (last.Runs == 0 || s.isRecent(last, asked)) {
		// A tree that is late loses its say. So one that has an answer without the
		// scrape stops waiting early enough to give it, even on a busy host.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-s.agent.Agent.Timeout/5))
		defer cancel()
	}
	if !served {
		defer time.AfterFunc(s.agent.wait()/8, s.scrapeBelow).Stop()
		last = s.job.Get(ctx).Health
	}
	switch began := s.began.Load(); {
	case served || s.isRecent(last, asked):
		if fetchDone != nil {
			s.serving.Lock()
			defer s.serving.Unlock()
			s.fetchDone = fetchDone
		}
		return nil
	case last.Runs == 0 && (began == nil || time.Since(*began) < s.agent.Agent.Timeout/2):
		return answer.ErrIncomplete // It has not had its chance, so a walk would lack its names.
	case last.Err == nil && !last.Ended.IsZero() && fetchDone != nil:
		use.missed = true
	}
	return pcp.ErrAgain
}

// isRecent reports whether the last scrape serves a request that came at the given time, and
// cannot wait for the next. The request before it may have been waiting for a source that hangs.
func (s *source) isRecent(last refresh.Health, asked time.Time) bool {
	return last.Err == nil && !last.Ended.IsZero() && asked.Sub(last.Ended) <= s.maxAge()+s.agent.wait()+last.Took
}

// betweenFetches calls replace once the last fetch has collected its values, so that all are from
// one document. A fetch that takes long is waiting for another source, and has collected nothing yet.
func (s *source) betweenFetches(ctx context.Context, replace func()) {
	s.serving.Lock()
	defer s.serving.Unlock()
	if s.fetchDone != nil {
		refresh.Await(ctx, s.fetchDone, time.Now().Add(s.agent.wait()/8))
	}
	replace()
}
