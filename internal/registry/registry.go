// Package registry is the inside of pmda.Registry. It indexes the registered
// sources by name and id, and answers every request from them.
package registry

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/counted"
	"github.com/pmdago/pmda/internal/refresh/poll"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Registry is safe for concurrent use, and its zero value is empty.
type Registry struct {
	starting counted.State
	trees    trees.Set                    // its lock is taken after mu
	version  atomic.Uint64                // counts changes to what Resolve returns
	policy   atomic.Pointer[guard.Policy] // nil until an agent serves the registry

	attaching sync.Mutex // lets one agent attach at a time; taken before mu

	// mu guards the fields below. It is never held while an author's code runs,
	// and that includes the handler of the log.
	mu            sync.Mutex
	sources       map[*guard.Lock]*Source
	names         namespace
	byID          map[pcp.PMID]*Metric // without the domain
	inDoms        map[string]*inDom
	bySerial      map[int]*inDom
	agentLabels   pcp.Labels
	clusterLabels map[int]pcp.Labels
	registered    uint64 // metrics so far
	agents        int    // that are attached now
	*attachment          // nil until an agent serves the registry; set before policy, and only once
}

// An inDom is an instance domain that has at least one table.
type inDom struct {
	declared *InDom
	labels   pcp.Labels
	tables   []*Source // never changed in place, as a request may hold it
	serial   int
	listing  lastListing

	// These are nil until the registry is attached.
	cache   *instcache.Cache
	history *fetched.History
}

// Register adds sources, all or none. Their companions must be among them.
func (r *Registry) Register(sources ...*Source) error {
	var warnings []warning
	unused, err := r.tryRegister(sources, &warnings)
	unused.close()
	for _, w := range warnings {
		r.policy.Load().Log.Print(slog.LevelWarn, w.message, w.attrs[0], w.attrs[1:]...)
	}
	return err
}

func (r *Registry) tryRegister(sources []*Source, warnings *[]warning) (unused removed, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version.Add(1)
	if err = r.addAll(sources, warnings); err != nil {
		for _, src := range sources {
			r.remove(src, &unused)
		}
		return unused, err
	}
	for _, src := range sources {
		r.startPoller(src)
	}
	return unused, nil
}

// Unregister removes the source with a key, and returns it, or else nil. The
// caller is to call its OnClose.
func (r *Registry) Unregister(key *guard.Lock) *Source {
	var unused removed
	r.mu.Lock()
	src := r.sources[key]
	if src != nil {
		r.version.Add(1)
		r.remove(src, &unused)
		for _, companion := range src.Companions {
			r.remove(companion, &unused)
		}
	}
	r.mu.Unlock()
	unused.close()
	return src
}

// Guards returns the guard of each source, in no order.
func (r *Registry) Guards() []*guard.Guard {
	r.mu.Lock()
	defer r.mu.Unlock()
	guards := make([]*guard.Guard, 0, len(r.sources))
	for _, src := range r.sources {
		guards = append(guards, src.Guard)
	}
	return guards
}

func (r *Registry) addAll(sources []*Source, warnings *[]warning) error {
	if r.sources == nil {
		r.sources, r.byID = map[*guard.Lock]*Source{}, map[pcp.PMID]*Metric{}
		r.inDoms, r.bySerial = map[string]*inDom{}, map[int]*inDom{}
	}
	for _, src := range sources {
		if err := r.add(src); err != nil {
			return err
		}
		if r.sources[src.Key] != nil {
			return fmt.Errorf("%w: the source of %s is registered already", ErrConflict, src.Guard.Name)
		}
		r.sources[src.Key] = src
	}
	if r.attachment == nil {
		return nil
	}
	if err := r.assignSerials(sources); err != nil {
		return err
	}
	for _, src := range sources {
		for _, m := range src.Metrics {
			if err := r.keepDescriptor(m, warnings); err != nil {
				return m.Wrap(err)
			}
		}
	}
	return r.assignPMIDs(sources)
}

// add claims the names and pinned ids of src. After an error, remove undoes it.
func (r *Registry) add(src *Source) error {
	if src.Tree != nil {
		return r.addTree(src.Tree)
	}
	for _, m := range src.Metrics {
		if err := r.addMetric(m); err != nil {
			return m.Wrap(err)
		}
	}
	if src.InDom != nil {
		if err := r.joinInDom(src); err != nil {
			return src.Metrics[0].Wrap(err)
		}
	}
	return nil
}

func (r *Registry) inTree(name string) bool {
	_, found := r.trees.Above(name)
	return found
}

func (r *Registry) addTree(t *trees.Tree) error {
	if err := checkName(t.Prefix, r.inTree(t.Prefix)); err != nil {
		return fmt.Errorf("tree %q: %w", t.Prefix, err)
	}
	if !r.trees.Add(t) {
		return fmt.Errorf("tree %q: %w: it is registered already", t.Prefix, ErrConflict)
	}
	return nil
}

func (r *Registry) addMetric(m *Metric) error {
	for i, name := range m.names() {
		if err := checkName(name, r.inTree(name)); err != nil && i > 0 {
			return fmt.Errorf("alias %q: %w", name, err)
		} else if err != nil {
			return err
		}
		if err := r.names.add(name, m); err != nil {
			return err
		}
	}
	r.registered++
	m.order = r.registered
	if m.Pinned {
		m.pmid = pcp.NewPMID(0, m.Cluster, m.Item)
		if holder := r.byID[m.pmid]; holder != nil {
			return fmt.Errorf("%w: id %d.%d belongs to %s", ErrConflict, m.Cluster, m.Item, holder.Name)
		}
		r.byID[m.pmid] = m
	}
	return nil
}

func (r *Registry) joinInDom(src *Source) error {
	declared := src.InDom
	d := r.inDoms[declared.Name]
	if d == nil {
		if err := declared.validate(); err != nil {
			return err
		}
		d = &inDom{declared: declared, labels: slices.Clone(declared.Labels), serial: declared.Serial}
		if declared.Pinned {
			if holder := r.bySerial[d.serial]; holder != nil {
				return fmt.Errorf("%w: serial %d belongs to instance domain %q", ErrConflict, d.serial, holder.declared.Name)
			}
			r.bySerial[d.serial] = d
		}
		r.inDoms[declared.Name] = d
	}
	if d.declared.Origin != declared.Origin {
		return fmt.Errorf("%w: another InDom is called %q; tables share one through the same pointer", ErrConflict, declared.Name)
	}
	src.inDom, d.tables = d, append(slices.Clip(d.tables), src)
	return nil
}

// removed is what must be closed after sources have been removed. Closing may
// write files and log, so it is done without the lock.
type removed struct {
	pollers []poll.Runner
	tables  []Rows
	caches  []*instcache.Cache
}

func (r *removed) close() {
	for _, poller := range r.pollers {
		poller.Stop()
	}
	for _, table := range r.tables {
		table.Close()
	}
	for _, cache := range r.caches {
		cache.Close()
	}
}

// remove gives up whatever src holds.
func (r *Registry) remove(src *Source, unused *removed) {
	if r.sources[src.Key] == src {
		delete(r.sources, src.Key)
	}
	unused.takePoller(src)
	if src.Tree != nil {
		r.trees.Remove(src.Tree)
	}
	for _, m := range src.Metrics {
		for _, name := range m.names() {
			r.names.remove(name, m)
		}
		if r.byID[m.pmid] == m {
			delete(r.byID, m.pmid)
		}
		if m.catalogued {
			r.catalog.Remove(m.Name)
		}
	}
	if src.inDom != nil {
		r.leaveInDom(src, unused)
	}
}

func (r *Registry) leaveInDom(src *Source, unused *removed) {
	d := src.inDom
	unused.tables = append(unused.tables, src.Rows)
	d.tables = slices.DeleteFunc(slices.Clone(d.tables), func(s *Source) bool { return s == src })
	if len(d.tables) > 0 {
		return
	}
	delete(r.inDoms, d.declared.Name)
	if r.bySerial[d.serial] == d {
		delete(r.bySerial, d.serial)
	}
	if d.cache != nil {
		unused.caches = append(unused.caches, d.cache)
		r.catalog.RemoveInDom(d.declared.Name)
		r.keepHistory(d)
	}
}
