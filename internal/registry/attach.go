package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// An Agent is what a registry needs to know of the agent that serves it.
type Agent struct {
	Domain      int
	StateDir    string
	Logger      *slog.Logger
	Policy      *guard.Policy
	HideRemoved bool // see package override
	Polling     poll.Agent

	// AsRoot, if not nil, ends when the agent has given up root. Nothing is saved
	// until then, as the agent's later user could not write to root's files.
	AsRoot context.Context
}

// An attachment is what a Registry has once an agent serves it.
type attachment struct {
	// These never change, so whoever has seen the policy set may read them.
	domain      int
	hideRemoved bool
	state       *statedir.Dir
	catalog     *catalog.Catalog

	// The registry's lock guards the fields below.
	agent Agent // the latest to attach

	// These are the last run's metrics that are still expected in this one.
	awaited     map[pcp.PMID]*catalog.Metric
	awaitedName map[string]*catalog.Metric

	// These are the histories of removed instance domains, by serial.
	histories      map[int]*fetched.History
	pruneHistories int // when there are this many
}

// ErrNotServing is the error for a request to a registry that is not attached.
var ErrNotServing = errors.New("pmda: no agent is serving the Registry; a Handler that uses one must embed it")

// Attach loads the saved state and gives the sources their ids, unless an earlier
// call has. After a successful call, the agent must call Detach.
func (r *Registry) Attach(agent Agent) error {
	r.attaching.Lock()
	defer r.attaching.Unlock()
	a := r.attachment // Only this function sets it.
	if a == nil {
		a = load(agent)
	} else if a.domain != agent.Domain {
		return fmt.Errorf("the Registry belongs to domain %d, and cannot serve %d", a.domain, agent.Domain)
	}
	a.state.Attach()
	if err := r.adopt(a, agent); err != nil {
		a.state.Detach()
		return err
	}
	r.countAgents(+1)
	return nil
}

func load(agent Agent) *attachment {
	state := statedir.New(statedir.Usable(agent.StateDir, agent.Domain, agent.Logger), agent.Logger)
	if agent.AsRoot != nil {
		context.AfterFunc(agent.AsRoot, state.Pause())
	}
	return &attachment{
		domain: agent.Domain, hideRemoved: agent.HideRemoved, state: state, catalog: catalog.Open(state, agent.Domain),
		awaited: map[pcp.PMID]*catalog.Metric{}, awaitedName: map[string]*catalog.Metric{}, histories: map[int]*fetched.History{},
	}
}

func (r *Registry) adopt(a *attachment, agent Agent) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.policy.Store(agent.Policy)
	if a.agent = agent; r.attachment == a {
		return nil
	}
	r.attachment = a
	// The order is fixed so that names whose hashes collide get the same ids on every host.
	sources := slices.SortedFunc(maps.Values(r.sources), func(a, b *Source) int {
		return strings.Compare(a.Guard.Name, b.Guard.Name)
	})
	if err := r.assignSerials(sources); err != nil {
		return err
	}
	if err := r.assignPMIDs(sources); err != nil {
		return err
	}
	for _, m := range r.catalog.Awaited() {
		r.awaited[m.Desc.PMID], r.awaitedName[m.Name] = &m, &m
		for _, alias := range m.Aliases {
			r.awaitedName[alias] = &m
		}
	}
	r.retireUnexpected()
	return nil
}

// Flush saves the state now. The registry must be attached.
func (r *Registry) Flush() { r.state.Flush() }

// Detach saves the state. Once every agent has detached, nothing more is written
// or polled.
func (r *Registry) Detach() {
	r.state.Detach()
	r.countAgents(-1)
}

// Logger returns the logger of the agent that serves r, or else the default one.
func (r *Registry) Logger() *slog.Logger {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attachment == nil {
		return slog.Default()
	}
	return r.agent.Logger
}

// assignSerials gives instance domains their serials, the pinned ones first so that an
// automatic one never stands in their way.
func (r *Registry) assignSerials(sources []*Source) error {
	for _, pinned := range []bool{true, false} {
		for _, src := range sources {
			if d := src.inDom; d != nil && d.declared.Pinned == pinned {
				if err := r.assignSerial(d); err != nil {
					return src.Metrics[0].Wrap(err)
				}
				src.Source.InDom = pcp.NewInDomID(r.domain, d.serial)
				src.Rows.Open(d.cache, d.history, r.agent.Policy.Log)
				src.KeepRows = func() func(*client.Client) { return d.history.Keep(src.Rows.Fetched(), d.cache.List) }
			}
		}
	}
	return nil
}

// assignPMIDs does likewise for metrics.
func (r *Registry) assignPMIDs(sources []*Source) error {
	for _, pinned := range []bool{true, false} {
		for _, src := range sources {
			for _, m := range src.Metrics {
				if m.Pinned != pinned {
					continue
				}
				if err := r.assignPMID(m); err != nil {
					return m.Wrap(err)
				}
			}
		}
	}
	return nil
}

func (r *Registry) assignSerial(d *inDom) error {
	if d.cache != nil {
		return nil
	}
	declared := d.declared
	serial, err := r.catalog.AddInDom(declared.Name, d.serial, declared.Pinned)
	if err != nil {
		return err
	}
	d.serial, r.bySerial[serial], d.history = serial, d, r.takeHistory(serial)
	d.cache = instcache.New(r.state, instcache.Options{
		Domain: r.domain, Serial: serial, Name: declared.Name,
		Expire: declared.Expire, Numbered: declared.Numbered, Verbatim: declared.Verbatim, Seed: declared.Seed,
	})
	return nil
}

func (r *Registry) assignPMID(m *Metric) error {
	id, err := r.catalog.Add(catalog.Metric{Name: m.Name, Aliases: m.Aliases, Desc: m.desc(), Help: m.Help, Pinned: m.Pinned})
	if err != nil {
		return err
	}
	m.pmid, m.catalogued, r.byID[id] = id, true, m
	r.stopAwaiting(r.awaited[id])
	r.stopAwaiting(r.awaitedName[m.Name])
	return nil
}

// PMID returns the id of a metric that is being served, in the given domain.
func (m *Metric) PMID(domain int) pcp.PMID { return inDomain(domain, m.pmid) }

func inDomain(domain int, id pcp.PMID) pcp.PMID { return pcp.NewPMID(domain, id.Cluster(), id.Item()) }

// localID strips the domain from id. An id of another domain matches nothing.
func (r *Registry) localID(id pcp.PMID) pcp.PMID {
	if id.Domain() != r.domain {
		return pcp.NullPMID
	}
	return id ^ pcp.NewPMID(r.domain, 0, 0)
}

// checkDomain explains why an id is unknown, if its domain is the reason. The
// lock must not be held.
func (r *Registry) checkDomain(id pcp.PMID) {
	if policy := r.policy.Load(); policy != nil && id.Domain() != r.domain {
		policy.Log.Print(slog.LevelWarn, "asked about another domain; if pmcd.conf gives the agent that one, pass it with -d",
			slog.Int("asked", id.Domain()), slog.Int("domain", r.domain))
	}
}
