package openmetrics

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// After a scan of the directory, requests skip the next for some multiple of
// the time that it took. So a small directory is always current, and a large
// one costs a burst of requests little.
const (
	restPerScan = 10
	longestRest = 200 * time.Millisecond
)

// An agent keeps its sources in step with the config directory.
type agent struct {
	*Command
	capacity
	ctx context.Context // ends when the process does
	reg *pmda.Registry
	log *slog.Logger

	scanned  chan struct{} // closed after the first scan
	clusters *ids.Clusters // set before that
	listed   atomic.Uint64 // counts the sources that have ever succeeded

	mu       sync.Mutex // guards the fields below
	byName   map[string]*source
	removed  status // the counters of the sources that are gone, so that totals never fall
	nextScan time.Time
	complete bool            // whether the last scan could look at everything
	problems map[string]bool // those of the last scan, which are logged already
}

// wait is how long a request waits for a scrape. It is a little less than a tree may take.
func (a *agent) wait() time.Duration { return a.Agent.Timeout * 7 / 10 }

func (a *agent) start(earlier *python.Agent) error {
	directory := &pmda.Tree{Prefix: a.Agent.Name, Refresh: func(ctx context.Context, _ *pmda.Registry) error {
		if !refresh.Await(ctx, a.scanned, guard.WaitLimit(ctx)) {
			return answer.ErrIncomplete
		}
		if complete := a.keepUp(); !complete {
			return pcp.ErrAgain // A name that is unknown may belong to a source that was not seen.
		}
		return nil
	}}
	if err := a.reg.Register(append(a.controlMetrics(), directory)...); err != nil {
		return err
	}
	// The set-up must be short, as no request can make the Python agent's metrics known while it lasts.
	go a.scrapeOnceServing(earlier)
	return nil
}

// scrapeOnceServing starts the first scrapes. Until the agent serves its registry,
// that has not loaded the ids and descriptors which the metrics must keep.
func (a *agent) scrapeOnceServing(earlier *python.Agent) {
	for range (refresh.Backoff{Shortest: time.Millisecond, Longest: 100 * time.Millisecond}).Tries(a.ctx) {
		if catalog, dir := registry.Of(a.reg).State(); catalog != nil {
			a.clusters = ids.Open(ids.Options{
				Root: a.Agent.Name, Domain: a.Agent.Domain, Catalog: catalog, Dir: dir, Python: earlier, Log: a.log, Expire: time.Duration(a.expire),
			})
			a.keepUp()
			close(a.scanned)
			return
		}
	}
}

// awaitIdle waits a moment for the healthy sources that keepUp has found idle, so that
// a rule which samples only their status does not see that of its last sample.
func (a *agent) awaitIdle(ctx context.Context, _ *pmda.Registry) error {
	limit := time.Now().Add(min(a.wait()/4, time.Until(guard.WaitLimit(ctx))))
	for _, s := range a.sources() {
		if last := s.job.State(); last.Current && time.Since(last.Ended) > s.idleAfter() && trees.FetchOf(ctx).Done != nil {
			if done := s.job.Start(s.idleAfter()); done != nil {
				refresh.Await(ctx, done, limit)
			}
		}
	}
	return nil
}

func (a *agent) sources() []*source {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.byName))
}

// keepUp follows changes to the directory, and starts scrapes of idle sources
// so that their names and status stay current. It waits for no scrape, and
// reports whether it knows of every source.
func (a *agent) keepUp() (complete bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Now().Before(a.nextScan) {
		return a.complete
	}
	a.rescan()
	for _, s := range a.byName {
		s.job.Start(s.idleAfter())
	}
	return a.complete
}

func (a *agent) rescan() {
	began := time.Now()
	listing := config.Scan(a.configDir)
	entries, problems := listing.Entries, listing.Skipped
	a.nextScan = time.Now().Add(min(restPerScan*time.Since(began), longestRest, time.Duration(a.limits.MaxAge)))

	configured := make(map[string]bool, len(entries))
	for _, entry := range entries {
		configured[entry.Name] = true
	}
	if a.complete = listing.Complete(); a.complete {
		a.clusters.SetConfigured(configured)
	} else {
		a.clusters.SetConfigured(nil)
	}
	for name, s := range a.byName {
		if configured[name] || listing.Missed(s.settings.Load().entry.Path) {
			continue
		}
		a.removed.addCounters(s.remove())
		delete(a.byName, name)
		a.log.Info("source removed", "source", name)
	}
	for _, entry := range entries {
		if s := a.byName[entry.Name]; s != nil {
			s.configure(entry)
		} else if err := a.add(entry); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", entry.Path, err))
		}
	}
	a.clusters.Flush()

	current := map[string]bool{}
	for _, err := range problems {
		if current[err.Error()] = true; !a.problems[err.Error()] {
			a.log.Warn("skipped", "error", err)
		}
	}
	a.problems = current
}

func (a *agent) add(entry config.Entry) error {
	numbers, err := a.clusters.Source(entry.Name)
	if err != nil {
		return err
	}
	s := newSource(a, numbers)
	s.configure(entry)
	if err := a.reg.Register(s.tree); err != nil {
		return err
	}
	a.byName[entry.Name] = s
	a.log.Info("source found", "source", entry.Name, "cluster", numbers.Cluster)
	return nil
}
