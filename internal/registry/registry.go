// Package registry is the inside of pmda.Registry. It indexes the registered
// sources by name and id, and answers every request from them.
package registry

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/counted"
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
	declared      map[*guard.Lock]*Declaration
	names         namespace
	byID          map[pcp.PMID]*Metric // without the domain
	inDoms        map[string]*inDom
	bySerial      map[int]*inDom
	agentLabels   pcp.Labels
	clusterLabels map[int]pcp.Labels
	registered    uint64   // metrics so far
	agents        int      // that are attached now
	afterUnlock   []func() // see unlock
	*attachment            // nil until an agent serves the registry; set before policy, and only once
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

// unlock releases mu, and then does the work that was put off because it may log, write
// files or wait for an author's code.
func (r *Registry) unlock() {
	work := r.afterUnlock
	r.afterUnlock = nil
	r.mu.Unlock()
	for _, f := range work {
		f()
	}
}

func (r *Registry) later(f func()) { r.afterUnlock = append(r.afterUnlock, f) }

// Register adds declarations, all or none.
func (r *Registry) Register(all ...*Declaration) error {
	r.mu.Lock()
	defer r.unlock()
	r.version.Add(1)
	err := r.addAll(all)
	for _, d := range all {
		if err != nil {
			r.remove(d)
		} else if d.Poller != nil && r.agents > 0 {
			d.Poller.Start(r.agent.Polling)
		}
	}
	return err
}

// Unregister removes the declaration with a key, and returns it, or else nil. The
// caller is to call its OnClose.
func (r *Registry) Unregister(key *guard.Lock) *Declaration {
	r.mu.Lock()
	defer r.unlock()
	d := r.declared[key]
	if d == nil {
		return nil
	}
	if d.Poller != nil && r.agents > 0 {
		r.later(d.Poller.Stop)
	}
	r.version.Add(1)
	r.remove(d)
	return d
}

// Guards returns the guard of each source and tree, in no order.
func (r *Registry) Guards() (guards []*guard.Guard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.declared {
		if d.Tree != nil {
			guards = append(guards, d.Tree.Guard)
		}
		for _, src := range d.Sources {
			guards = append(guards, src.Guard)
		}
	}
	return guards
}

// addAll claims names and ids. After an error, remove undoes it.
func (r *Registry) addAll(all []*Declaration) error {
	if r.declared == nil {
		r.declared, r.byID = map[*guard.Lock]*Declaration{}, map[pcp.PMID]*Metric{}
		r.inDoms, r.bySerial = map[string]*inDom{}, map[int]*inDom{}
	}
	var sources []*Source
	for _, d := range all {
		if err := r.add(d); err != nil {
			return err
		}
		if r.declared[d.Key] != nil {
			return fmt.Errorf("%w: a source is registered already, under other names", ErrConflict)
		}
		r.declared[d.Key], sources = d, append(sources, d.Sources...)
	}
	if r.attachment == nil {
		return nil
	}
	return r.assignIDs(sources, !r.starting.Holds())
}

func (r *Registry) add(d *Declaration) error {
	if d.Tree != nil {
		return r.addTree(d.Tree)
	}
	for _, src := range d.Sources {
		for _, m := range src.Metrics {
			if err := r.addMetric(m); err != nil {
				return m.Wrap(err)
			}
		}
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
	if declared == nil {
		return nil
	}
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

// remove gives up whatever d holds.
func (r *Registry) remove(d *Declaration) {
	if r.declared[d.Key] == d {
		delete(r.declared, d.Key)
	}
	if d.Tree != nil {
		r.trees.Remove(d.Tree)
	}
	for _, src := range d.Sources {
		for _, m := range src.Metrics {
			r.removeNames(m)
			if r.byID[m.pmid] == m {
				delete(r.byID, m.pmid)
			}
			if m.catalogued {
				r.catalog.Remove(m.Name)
			}
		}
		if src.inDom != nil {
			r.leaveInDom(src)
		}
	}
}

func (r *Registry) removeNames(m *Metric) {
	for _, name := range m.names() {
		r.names.remove(name, m)
	}
}

func (r *Registry) leaveInDom(src *Source) {
	d := src.inDom
	r.later(src.Rows.Close)
	d.tables = slices.DeleteFunc(slices.Clone(d.tables), func(s *Source) bool { return s == src })
	if len(d.tables) > 0 {
		return
	}
	delete(r.inDoms, d.declared.Name)
	if r.bySerial[d.serial] == d {
		delete(r.bySerial, d.serial)
	}
	if d.cache != nil {
		r.later(d.cache.Close)
		r.catalog.RemoveInDom(d.declared.Name)
	}
}
