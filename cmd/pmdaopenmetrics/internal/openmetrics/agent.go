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
	"github.com/pmdago/pmda/internal/protocol/ident"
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

	listed atomic.Uint64 // counts the sources that have ever succeeded

	// The result of scan says whether it could look at everything. Only it uses the next two fields.
	scan     refresh.Job[bool]
	clusters *ids.Clusters
	problems map[string]bool // those of the last scan, which are logged already

	mu      sync.Mutex // guards the fields below
	byName  map[string]*source
	removed status // the counters of the sources that are gone, so that totals never fall
}

// wait is how long a request waits for a scrape. It is a little less than a tree may take.
func (a *agent) wait() time.Duration { return a.Agent.Timeout * 7 / 10 }

func (a *agent) start(earlier *python.Agent) error {
	a.scan.Run = func(context.Context) (complete bool, err error) {
		if a.clusters == nil {
			if a.clusters, err = a.openIDs(earlier); err != nil {
				return false, err
			}
		}
		return a.rescan(), nil
	}
	a.scan.Reset(refresh.Policy{OnDemand: true})
	// The set-up must be short, as no request can make the Python agent's metrics known while it lasts.
	defer a.scan.Start(0)
	return a.reg.Register(append(a.controlMetrics(), &pmda.Tree{Prefix: a.Agent.Name, Refresh: a.awaitScan})...)
}

// openIDs waits until the agent serves its registry, and so has loaded the ids and
// descriptors which the metrics must keep.
func (a *agent) openIDs(earlier *python.Agent) (*ids.Clusters, error) {
	for range (refresh.Backoff{Shortest: time.Millisecond, Longest: 100 * time.Millisecond}).Tries(a.ctx) {
		if catalog, dir := registry.Of(a.reg).State(); catalog != nil {
			return ids.Open(ids.Options{
				Root: a.Agent.Name, Domain: a.Agent.Domain, Catalog: catalog, Dir: dir, Python: earlier, Log: a.log, Expire: time.Duration(a.expire),
			}), nil
		}
	}
	return nil, a.ctx.Err()
}

// awaitScan follows changes to the directory. A fetch waits only briefly for that, as
// its sources are known, and need the time for themselves.
func (a *agent) awaitScan(ctx context.Context, _ *pmda.Registry) error {
	last, limit := a.scan.State(), guard.WaitLimit(ctx)
	if last.Current && trees.FetchOf(ctx).Done != nil {
		limit = a.briefWait(ctx)
	}
	if done := a.scan.Start(min(restPerScan*last.Took, longestRest, time.Duration(a.limits.MaxAge))); done != nil {
		refresh.Await(ctx, done, limit)
	}
	switch last = a.scan.State(); {
	case !last.Current:
		return answer.ErrIncomplete
	case !last.Value:
		return pcp.ErrAgain // A name that is unknown may belong to a source that was not seen.
	}
	return nil
}

// briefWait returns until when a request waits for something that it can do without.
func (a *agent) briefWait(ctx context.Context) time.Time {
	return time.Now().Add(min(a.wait()/4, time.Until(guard.WaitLimit(ctx))))
}

// awaitIdle waits a moment for the healthy sources that a scan has found idle, so that
// a rule which samples only their status does not see that of its last sample.
func (a *agent) awaitIdle(ctx context.Context, _ *pmda.Registry) error {
	limit := a.briefWait(ctx)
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

// rescan adds, changes and removes sources, and starts scrapes of idle ones so that their
// names and status stay current. It reports whether it knows of every source.
func (a *agent) rescan() (complete bool) {
	listing := config.Scan(a.configDir)
	entries, problems := listing.Entries, listing.Skipped
	a.mu.Lock()
	defer a.mu.Unlock()
	configured := make(map[string]bool, len(entries))
	for _, entry := range entries {
		configured[entry.Name] = true
	}
	complete = listing.Unseen == nil
	a.clusters.SetConfigured(configured, complete)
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
	below := map[string][]*source{}
	for name, s := range a.byName {
		for parent := range ident.Parents(name) {
			below[parent] = append(below[parent], s)
		}
	}
	for name, s := range a.byName {
		s.below.Store(new(below[name]))
		s.job.Start(s.idleAfter())
	}

	current := map[string]bool{}
	for _, err := range problems {
		if current[err.Error()] = true; !a.problems[err.Error()] {
			a.log.Warn("skipped", "error", err)
		}
	}
	a.problems = current
	return complete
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
