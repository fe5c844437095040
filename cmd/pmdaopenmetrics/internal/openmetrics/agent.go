package openmetrics

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/archive"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/internal/protocol/answer"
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
	ctx    context.Context // ends when the process does
	reg    *pmda.Registry
	log    *slog.Logger
	ledger *ids.Ledger

	scanned  chan struct{} // closed after the first scan
	capacity *capacity
	listed   atomic.Uint64 // counts the sources that have ever succeeded
	reach    pmda.PerClient[reach]
	recorded func() map[pcp.PMID]archive.Metric // by the running pmloggers, as of the first call

	mu       sync.Mutex // guards the fields below
	byName   map[string]*source
	removed  counters // of the sources that are gone, so that totals never fall
	nextScan time.Time
	complete bool            // whether the last scan could look at everything
	problems map[string]bool // those of the last scan, which are logged already
}

func (a *agent) start() error {
	directory := &pmda.Tree{Prefix: a.Agent.Name, Refresh: func(ctx context.Context, _ *pmda.Registry) error {
		if !waitFor(ctx, a.scanned, a.earlyDeadline(ctx)) {
			return answer.ErrIncomplete
		}
		if complete := a.keepUp(); !complete {
			return pcp.ErrAgain // A name that is unknown may belong to a source that was not seen.
		}
		return nil
	}}
	// With a tree of their own, the control metrics do not fail with the directory.
	control := &pmda.Tree{Prefix: a.Agent.Name + ".control", Refresh: func(context.Context, *pmda.Registry) error { return nil }}
	if err := a.reg.Register(append(a.controlMetrics(), directory, control)...); err != nil {
		return err
	}
	// The set-up must be short, as no request can make carried metrics known while it lasts.
	go a.scrapeOnceServing()
	return nil
}

// scrapeOnceServing starts the first scrapes. Until the agent serves its registry,
// that has not loaded the descriptors which the metrics must keep.
func (a *agent) scrapeOnceServing() {
	for pause := time.Millisecond; a.ctx.Err() == nil; pause = min(2*pause, 100*time.Millisecond) {
		if _, serving := a.reg.LastDesc(a.Agent.Name + ".control.status"); serving {
			a.keepUp()
			close(a.scanned)
			return
		}
		time.Sleep(pause)
	}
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
		s.scrapeIfIdle(time.Duration(a.refresh))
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
		a.ledger.SetConfigured(configured)
	} else {
		a.ledger.SetConfigured(nil)
	}
	for name, s := range a.byName {
		if configured[name] || listing.Missed(s.path()) {
			continue
		}
		a.removed.add(s.remove())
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
	a.ledger.Flush()

	current := map[string]bool{}
	for _, err := range problems {
		if current[err.Error()] = true; !a.problems[err.Error()] {
			a.log.Warn("skipped", "error", err)
		}
	}
	a.problems = current
}

func (a *agent) add(entry config.Entry) error {
	numbers, err := a.ledger.Source(entry.Name)
	if err != nil {
		return err
	}
	s := newSource(a, entry.Name, numbers)
	s.configure(entry)
	if err := a.reg.Register(s.tree); err != nil {
		return err
	}
	a.byName[entry.Name] = s
	a.log.Info("source found", "source", entry.Name, "cluster", s.cluster)
	return nil
}

// statuses returns the totals and then the status of each source, by cluster.
func (a *agent) statuses() []status {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := []status{{name: "control", text: "none", counters: a.removed, limits: a.limits}}
	for _, s := range a.byName {
		one := s.currentStatus()
		all[0].include(one)
		all = append(all, one)
	}
	slices.SortFunc(all, func(a, b status) int { return a.cluster - b.cluster })
	return all
}
