package pmda

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// A binding is what a Registry learns from the agent that serves it.
type binding struct {
	domain  int
	logger  *slog.Logger
	state   *statedir.Dir
	catalog *catalog.Catalog

	// The last run's metrics that are still expected in this one.
	awaited     map[pcp.PMID]*catalog.Metric
	awaitedName map[string]*catalog.Metric
}

var errNotServing = errors.New("pmda: no agent is serving the Registry; a Handler that uses one must embed it")

func inDomain(domain int, id pcp.PMID) pcp.PMID { return pcp.NewPMID(domain, id.Cluster(), id.Item()) }

// localID strips the domain from id. An id of another domain matches nothing.
func (r *Registry) localID(id pcp.PMID) pcp.PMID {
	if id.Domain() != r.domain {
		r.wrongDomain(id.Domain())
		return pcp.NullPMID
	}
	return id ^ pcp.NewPMID(r.domain, 0, 0)
}

func (r *Registry) wrongDomain(asked int) {
	r.policy.Load().Log.Print(slog.LevelWarn, "asked about another domain; if pmcd.conf gives the agent that one, pass it with -d",
		slog.Int("asked", asked), slog.Int("domain", r.domain))
}

func (r *Registry) attach(s *settings) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.binding != nil && r.domain != s.Domain {
		return fmt.Errorf("pmda: the Registry belongs to domain %d, and cannot serve %d", r.domain, s.Domain)
	}
	if err := r.BaseHandler.attach(s); err != nil {
		return err
	}
	if r.binding != nil {
		r.logger = s.Logger
		return nil
	}
	state := statedir.New(s.StateDir, s.Logger)
	r.binding = &binding{
		domain: s.Domain, logger: s.Logger, state: state, catalog: catalog.Open(state, s.Domain),
		awaited: map[pcp.PMID]*catalog.Metric{}, awaitedName: map[string]*catalog.Metric{},
	}
	// In a fixed order, so that names whose hashes collide get the same ids on every host.
	sources := slices.SortedFunc(maps.Values(r.sources), func(a, b *source) int {
		return strings.Compare(a.guard.Name, b.guard.Name)
	})
	if err := r.bind(sources); err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	for _, m := range r.catalog.Awaited() {
		r.awaited[m.Desc.PMID], r.awaitedName[m.Name] = &m, &m
		for _, alias := range m.Aliases {
			r.awaitedName[alias] = &m
		}
	}
	r.retireAwaited()
	return nil
}

// Logger returns the logger of the agent that serves r, for sources that have
// something to say short of an error. Until there is one it is [slog.Default].
func (r *Registry) Logger() *slog.Logger {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.binding == nil {
		return slog.Default()
	}
	return r.logger
}

func (r *Registry) flush() {
	r.mu.Lock()
	state := r.state
	r.mu.Unlock()
	state.Flush()
}

// bind gives sources their ids, the pinned ones first so that an automatic id
// never stands in their way.
func (r *Registry) bind(sources []*source) error {
	for _, pinned := range []bool{true, false} {
		for _, src := range sources {
			if d := src.inDom; d != nil && d.declared.Serial.fixed == pinned {
				if err := r.bindInDom(d); err != nil {
					return src.metrics[0].blame(err)
				}
				src.rows.open(d.cache, r.policy.Load().Log)
			}
		}
	}
	for _, pinned := range []bool{true, false} {
		for _, src := range sources {
			for _, m := range src.metrics {
				if m.ID.fixed != pinned {
					continue
				}
				if err := r.bindMetric(m); err != nil {
					return m.blame(err)
				}
			}
		}
	}
	return nil
}

func (r *Registry) bindInDom(d *inDom) error {
	if d.cache != nil {
		return nil
	}
	declared := d.declared
	serial, err := r.catalog.AddInDom(declared.Name, d.serial, declared.Serial.fixed)
	if err != nil {
		return err
	}
	d.serial, r.bySerial[serial] = serial, d
	d.cache = instcache.New(r.state, instcache.Options{
		Domain: r.domain, Serial: serial, Expire: declared.Expire, Numbered: declared.Numbered, Seed: declared.Seed,
	})
	return nil
}

func (r *Registry) bindMetric(m *metric) error {
	id, err := r.catalog.Add(catalog.Metric{Name: m.Name, Aliases: m.Aliases, Desc: m.desc(), Help: m.Help, Pinned: m.ID.fixed})
	if err != nil {
		return err
	}
	m.pmid, m.catalogued, r.byID[id] = id, true, m
	r.forgetAwaited(r.awaited[id])
	r.forgetAwaited(r.awaitedName[m.Name])
	return nil
}

// desc returns m's descriptor, with ids that lack the domain.
func (m *metric) desc() pcp.Desc {
	desc := pcp.Desc{PMID: m.pmid, Type: m.typ, InDom: pcp.NullInDom, Sem: m.Sem, Units: m.Units}
	if d := m.source.inDom; d != nil {
		desc.InDom = pcp.NewInDomID(0, d.serial)
	}
	return desc
}

// Starting marks the registry as incomplete until done is called. Meanwhile
// pmcd is answered at once: values are [pcp.ErrAgain], and metrics that the last
// run had are described from its catalogue, which keeps a running pmlogger
// alive. Call it before serving; [Agent.Main] does so around its set-up function.
func (r *Registry) Starting() (done func()) {
	end := r.starting.begin()
	return func() {
		end()
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.binding != nil {
			r.retireAwaited()
			r.NamesChanged()
			r.LabelsChanged()
		}
	}
}

// enter begins a request. It waits a moment for a start-up that has only just
// begun, so that the client of a quick agent never sees it half started.
func (r *Registry) enter(ctx context.Context) (policy *guard.Policy, starting bool, err error) {
	if policy = r.policy.Load(); policy == nil {
		return nil, false, errNotServing
	}
	spell := r.starting.now.Load()
	if spell == nil {
		return policy, false, nil
	}
	grace := time.NewTimer(time.Until(spell.began.Add(policy.Patience())))
	defer grace.Stop()
	select {
	case <-spell.over:
	case <-grace.C:
	case <-ctx.Done():
	}
	return policy, r.starting.active(), nil
}

// expected reports whether a metric of the last run is still likely to come.
func (r *Registry) expected(m *catalog.Metric) bool {
	t := r.treeAbove(m.Name)
	return r.starting.active() || t != nil && !t.succeeded
}

// retireAwaited stops waiting for what is no longer expected.
func (r *Registry) retireAwaited() {
	for _, m := range r.awaited {
		if !r.expected(m) {
			r.catalog.Retire(m.Name)
			r.forgetAwaited(m)
		}
	}
}

// lingers reports whether a metric that has gone is still described to those
// who ask by name or id. Below a tree, where metrics come and go, it is, because
// a running pmlogger exits when it cannot look up what it logs.
func (r *Registry) lingers(m catalog.Metric) bool {
	return r.starting.active() || r.treeAbove(m.Name) != nil
}

func (r *Registry) forgetAwaited(m *catalog.Metric) {
	if m == nil {
		return
	}
	delete(r.awaited, m.Desc.PMID)
	delete(r.awaitedName, m.Name)
	for _, alias := range m.Aliases {
		delete(r.awaitedName, alias)
	}
}
