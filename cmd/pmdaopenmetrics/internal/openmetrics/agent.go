package openmetrics

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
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

	mu       sync.Mutex
	byName   map[string]*source
	removed  counters // of the sources that are gone, so that totals never fall
	nextScan time.Time
	problems map[string]bool // those of the last scan, which are logged already
}

func (a *agent) start() error {
	directory := &pmda.Tree{Prefix: a.Agent.Name, Refresh: func(context.Context, *pmda.Registry) error {
		a.keepUp()
		return nil
	}}
	if err := a.reg.Register(append(a.controlMetrics(), directory)...); err != nil {
		return err
	}
	a.keepUp()
	return nil
}

// keepUp follows changes to the directory, and starts scrapes of idle sources
// so that their names and status stay current. It waits for no scrape.
func (a *agent) keepUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Now().Before(a.nextScan) {
		return
	}
	a.rescan()
	for _, s := range a.byName {
		s.scrapeIfIdle(time.Duration(a.refresh))
	}
}

func (a *agent) rescan() {
	began := time.Now()
	listing := config.Scan(a.configDir)
	entries, problems := listing.Entries, listing.Skipped
	a.nextScan = time.Now().Add(min(restPerScan*time.Since(began), longestRest, time.Duration(a.limits.MaxAge)))

	gone := maps.Clone(a.byName)
	for _, entry := range entries {
		delete(gone, entry.Name)
	}
	for name, s := range gone {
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
