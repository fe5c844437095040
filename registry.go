package pmda

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Registry is the [Handler] that serves registered sources.
//
// The zero Registry is ready to use and must not be copied afterwards. Its
// methods may be called at any time from any goroutine, and all but those that
// implement Handler from callbacks too.
// It belongs to the first agent that serves it, whose domain it keeps.
type Registry struct {
	BaseHandler
	starting spell

	// mu guards all that follows, and is never held while an author's code runs.
	mu            sync.Mutex
	sources       map[Source]*source
	names         namespace
	byID          map[pcp.PMID]*metric // without the domain
	inDoms        map[string]*inDom
	bySerial      map[int]*inDom
	trees         map[string]*tree
	treesAdded    uint64
	agentLabels   pcp.Labels
	clusterLabels map[int]pcp.Labels
	registered    uint64                  // metrics so far
	version       uint64                  // counts changes to the sources
	plans         uint64                  // so far
	stillRunning  map[Source]*guard.Guard // of sources that were unregistered during a call
	*binding                              // nil until an agent serves the registry
}

// An inDom is an InDom as the registry holds it.
type inDom struct {
	declared *InDom
	labels   pcp.Labels
	tables   []*source
	serial   int
	cache    *instcache.Cache // nil until the registry is attached
}

// Register adds sources, all or none, and tells running clients. An error names the
// metric at fault. Leave a source's fields alone once it is registered.
func (r *Registry) Register(sources ...Source) error {
	declared := make([]*source, len(sources))
	for i, s := range sources {
		if !isPointer(s) {
			return errors.New("pmda: a source is nil, or not a pointer")
		}
		var err error
		if declared[i], err = s.declare(); err != nil {
			return fmt.Errorf("pmda: %w", err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version++
	if err := r.addAll(sources, declared); err != nil {
		for i, s := range sources {
			r.remove(declared[i])
			if r.sources[s] == declared[i] {
				delete(r.sources, s)
			}
		}
		return fmt.Errorf("pmda: %w", err)
	}
	r.NamesChanged()
	if slices.ContainsFunc(declared, (*source).hasLabels) {
		r.LabelsChanged()
	}
	return nil
}

// Unregister removes sources and tells running clients. It ignores those that
// are not registered, and does not wait for callbacks that are running. A name
// that is registered again gets its old ids back.
//
// A running pmlogger that logs a removed metric exits the next time that pmcd
// restarts an agent. Metrics that come and go belong below a [Tree], which
// prevents that.
func (r *Registry) Unregister(sources ...Source) {
	for _, s := range sources {
		if src := r.take(s); src != nil && src.tree != nil && src.tree.close != nil {
			src.tree.close(r)
		}
	}
}

// take removes s and returns what it was held as, or nil.
func (r *Registry) take(s Source) *source {
	if !isPointer(s) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	src := r.sources[s]
	if src == nil {
		return nil
	}
	r.remove(src)
	delete(r.sources, s)
	r.version++
	r.NamesChanged()
	maps.DeleteFunc(r.stillRunning, func(_ Source, g *guard.Guard) bool { return !g.Busy() })
	if src.guard.Busy() {
		r.stillRunning[s] = src.guard
	}
	return src
}

// isPointer reports whether s has an identity, which nil and a struct that
// embeds a source do not.
func isPointer(s Source) bool {
	v := reflect.ValueOf(s)
	return v.Kind() == reflect.Pointer && !v.IsNil()
}

func (r *Registry) addAll(sources []Source, declared []*source) error {
	if r.sources == nil {
		r.sources, r.byID, r.trees = map[Source]*source{}, map[pcp.PMID]*metric{}, map[string]*tree{}
		r.inDoms, r.bySerial = map[string]*inDom{}, map[int]*inDom{}
		r.stillRunning = map[Source]*guard.Guard{}
	}
	for i, src := range declared {
		if g := r.stillRunning[sources[i]]; g != nil {
			src.guard = g
		}
		if err := r.add(src); err != nil {
			return err
		}
		if r.sources[sources[i]] != nil {
			return fmt.Errorf("%w: the source of %s is registered already", ErrConflict, src.guard.Name)
		}
		r.sources[sources[i]] = src
	}
	if r.binding == nil {
		return nil
	}
	return r.bind(declared)
}

// add claims the names and pinned ids of src. After an error, remove undoes it.
func (r *Registry) add(src *source) error {
	if src.tree != nil {
		src.tree.guard = src.guard
		return r.addTree(src.tree)
	}
	for _, m := range src.metrics {
		if err := r.addMetric(m); err != nil {
			return m.blame(err)
		}
	}
	if src.declared != nil {
		if err := r.joinInDom(src); err != nil {
			return src.metrics[0].blame(err)
		}
	}
	return nil
}

func (r *Registry) addMetric(m *metric) error {
	for i, name := range m.names() {
		if err := checkName(name, r.treeAbove(name) != nil); err != nil && i > 0 {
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
	if m.ID.fixed {
		m.pmid = pcp.NewPMID(0, m.ID.cluster, m.ID.item)
		if holder := r.byID[m.pmid]; holder != nil {
			return fmt.Errorf("%w: id %d.%d belongs to %s", ErrConflict, m.ID.cluster, m.ID.item, holder.Name)
		}
		r.byID[m.pmid] = m
	}
	return nil
}

func (r *Registry) joinInDom(src *source) error {
	declared := src.declared
	d := r.inDoms[declared.Name]
	if d == nil {
		if err := declared.validate(); err != nil {
			return err
		}
		d = &inDom{declared: declared, labels: slices.Clone(declared.Labels), serial: declared.Serial.number}
		if declared.Serial.fixed {
			if holder := r.bySerial[d.serial]; holder != nil {
				return fmt.Errorf("%w: serial %d belongs to instance domain %q", ErrConflict, d.serial, holder.declared.Name)
			}
			r.bySerial[d.serial] = d
		}
		r.inDoms[declared.Name] = d
	}
	if d.declared != declared {
		return fmt.Errorf("%w: another InDom is called %q; tables share one through the same pointer", ErrConflict, declared.Name)
	}
	src.inDom, d.tables = d, append(slices.Clip(d.tables), src)
	return nil
}

// remove gives up whatever src holds.
func (r *Registry) remove(src *source) {
	if t := src.tree; t != nil && r.trees[t.prefix] == t {
		delete(r.trees, t.prefix)
	}
	for _, m := range src.metrics {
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
	d := src.inDom
	if d == nil {
		return
	}
	src.rows.close()
	// A request in progress may hold the old slice.
	d.tables = slices.DeleteFunc(slices.Clone(d.tables), func(s *source) bool { return s == src })
	if len(d.tables) > 0 {
		return
	}
	delete(r.inDoms, d.declared.Name)
	if r.bySerial[d.serial] == d {
		delete(r.bySerial, d.serial)
	}
	if d.cache != nil {
		d.cache.Close()
		r.catalog.RemoveInDom(d.declared.Name)
	}
}
