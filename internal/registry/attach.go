package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/internal/state/catalog"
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

	// These are the histories of instance domains, removed ones included, by serial.
	histories      map[int]*fetched.History
	pruneHistories int // when there are more than this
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
	r.mu.Lock()
	defer r.unlock()
	defer r.policy.Store(agent.Policy)
	a.agent = agent
	if err := r.adopt(a); err != nil {
		r.later(a.state.Detach)
		return err
	}
	if r.agents++; r.agents == 1 {
		r.eachPoller(func(p poll.Runner) { p.Start(agent.Polling) })
	}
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

func (r *Registry) adopt(a *attachment) error {
	if r.attachment == a {
		return nil
	}
	r.attachment = a
	var sources []*Source
	for _, d := range r.declared {
		sources = append(sources, d.Sources...)
	}
	// The order is fixed so that names whose hashes collide get the same ids on every host.
	slices.SortFunc(sources, func(a, b *Source) int { return strings.Compare(a.Guard.Name, b.Guard.Name) })
	if err := r.assignIDs(sources, false); err != nil {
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
	r.mu.Lock()
	defer r.unlock()
	if r.agents--; r.agents == 0 {
		r.eachPoller(func(p poll.Runner) { r.later(p.Stop) })
	}
}

// PollNow has each poller read all its targets, and waits for that.
func (r *Registry) PollNow() {
	r.mu.Lock()
	defer r.unlock()
	r.eachPoller(func(p poll.Runner) { r.later(p.PollNow) })
}

func (r *Registry) eachPoller(f func(poll.Runner)) {
	for _, d := range r.declared {
		if d.Poller != nil {
			f(d.Poller)
		}
	}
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
