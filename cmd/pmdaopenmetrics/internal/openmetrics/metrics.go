package openmetrics

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/internal/registry/shape"
)

// A metricSet is the metrics that one source has in the registry. The source's lock guards it.
type metricSet struct {
	agent   *agent
	log     *slog.Logger
	name    string
	prefix  string
	numbers *ids.Source

	reader     *reader // whose metrics these are
	registered map[*store.Metric]map[target]pmda.Source
	problems   map[*store.Metric]string // why it is not served under its own name
	labelled   map[int]bool             // clusters
}

func newMetricSet(a *agent, log *slog.Logger, name string, numbers *ids.Source) *metricSet {
	return &metricSet{
		agent: a, log: log, name: name, prefix: a.Agent.Name + "." + name, numbers: numbers,
		registered: map[*store.Metric]map[target]pmda.Source{}, problems: map[*store.Metric]string{}, labelled: map[int]bool{},
	}
}

// update follows a successful scrape. Metrics made under earlier settings stay
// until then, so that editing a file while its server is down loses no names.
func (ms *metricSet) update(r *reader, report *store.Report) {
	if r != ms.reader {
		ms.withdraw()
		ms.reader = r
	}
	for _, m := range report.Gone {
		ms.keepOnly(m, nil)
		delete(ms.registered, m)
		delete(ms.problems, m)
	}
	if len(report.Changed) == 0 {
		return
	}
	// Numbers go out in the document's order, and are saved before any client sees one.
	placements := make(map[*store.Metric]placement, len(report.Changed))
	for _, m := range report.Changed {
		if p, err := ms.place(m, false); err != nil {
			ms.noteOutcome(m, p, err)
		} else {
			placements[m] = p
		}
	}
	ms.agent.ledger.Flush()

	// Of two names that clash, the Python agent shows the shorter.
	slices.SortStableFunc(report.Changed, func(a, b *store.Metric) int {
		return cmp.Or(strings.Count(a.Name, ".")-strings.Count(b.Name, "."), ms.rank(a)-ms.rank(b))
	})
	for _, m := range report.Changed {
		if p, placed := placements[m]; placed {
			err := ms.serve(m, p)
			if errors.Is(err, pmda.ErrConflict) {
				p, err = ms.serveAsFallback(m)
			}
			ms.noteOutcome(m, p, err)
		}
	}
}

// rank orders the metrics that want the same name.
func (ms *metricSet) rank(m *store.Metric) int {
	switch {
	case ms.numbers.Carried(m.Sample):
		return 0
	case m.Name == m.Sample:
		return 1
	}
	return 2
}

func (ms *metricSet) serveAsFallback(m *store.Metric) (p placement, err error) {
	if p, err = ms.place(m, true); err == nil {
		err = ms.serve(m, p)
	}
	if err == nil {
		record := ms.numbers.Record(p.key)
		record.Renamed = true
		ms.numbers.SetRecord(p.key, record)
	}
	return p, err
}

// serve makes the targets of p the only ones that m has in the registry.
func (ms *metricSet) serve(m *store.Metric, p placement) error {
	ms.keepOnly(m, p.targets)
	if ms.registered[m] == nil {
		ms.registered[m] = map[target]pmda.Source{}
	}
	for _, t := range p.targets {
		if ms.registered[m][t] != nil {
			continue
		}
		if cluster := t.slot.Cluster; !ms.labelled[cluster] {
			if err := ms.agent.reg.SetClusterLabels(cluster, ms.reader.clusterLabels()); err != nil {
				return err
			}
			ms.labelled[cluster] = true
		}
		source := ms.source(m, t)
		if err := ms.agent.reg.Register(source); err != nil {
			return err
		}
		ms.registered[m][t] = source
		if t.shape.Instances && !t.second {
			m.Python.Names = nil // The instance domain has them now.
		}
	}
	return nil
}

// keepOnly unregisters the targets of m that are not among wanted.
func (ms *metricSet) keepOnly(m *store.Metric, wanted []target) {
	for t, source := range ms.registered[m] {
		if !slices.Contains(wanted, t) {
			ms.agent.reg.Unregister(source)
			delete(ms.registered[m], t)
		}
	}
}

func (ms *metricSet) withdraw() {
	for m := range ms.registered {
		ms.keepOnly(m, nil)
	}
	clear(ms.registered)
	clear(ms.problems)
	clear(ms.labelled)
}

// noteOutcome keeps for the status, and logs, why m is not served under its own name.
func (ms *metricSet) noteOutcome(m *store.Metric, p placement, err error) {
	before := ms.problems[m]
	switch {
	case err != nil:
		ms.problems[m] = fmt.Sprintf("%s.%.255s is not served: %v", ms.prefix, m.Name, err)
		ms.log.Warn("problem in the document", "error", ms.problems[m])
	case p.change == nil:
		delete(ms.problems, m)
	case p.change.String() != before:
		ms.problems[m] = p.change.String()
		ms.log.LogAttrs(ms.agent.ctx, slog.LevelWarn, shape.Message, p.change.Attrs()...)
	}
}

// problem returns a phrase for the status, or "" if every metric has its own name.
func (ms *metricSet) problem() string {
	if len(ms.problems) == 0 {
		return ""
	}
	first := slices.Min(slices.Collect(maps.Values(ms.problems)))
	if more := len(ms.problems) - 1; more > 0 {
		return fmt.Sprintf("%s (the log has %d more)", first, more)
	}
	return first
}
