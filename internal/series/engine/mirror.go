package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/series/labelset"
)

// A Mirror keeps the metrics of a Set registered. It is safe for concurrent use.
type Mirror struct {
	set *Set
	reg *pmda.Registry
	log *ratelog.Log

	mu      sync.Mutex // guards the fields below
	closed  bool
	version uint64 // of the set, or 0 if an entry needs looking at each time
	entries map[Identity]*entry
	naming  Naming
	inDoms  inDoms
}

// A Naming decides the names and ids under which a [Mirror] serves metrics. Names are below the
// set's prefix, unless they are called full.
type Naming interface {
	// Names returns the names of metrics, which are all that there are now, so that no two clash.
	// With each goes the name that it would have if nothing were in its way.
	Names(metrics []*Desc) (names, usual []string)

	// GiveWay returns the lasting name of a metric whose name another source has.
	GiveWay(d *Desc) string

	// Plan is [shape.Place] for the metric with that full name.
	Plan(d *Desc, name string, offered shape.Shape) shape.Plan

	// Register chooses the ids for a target of the plan, and has register serve it.
	Register(d *Desc, t shape.Target, register RegisterFunc) error
}

// A RegisterFunc registers a metric, which gets its name, semantics and units from its target. Its
// instances are numbered in sequence in inDom. If that is nil, they are hashed in its family's domain.
type RegisterFunc func(m pmda.Metric, inDom *pmda.InDom) error

// An entry is one metric in the registry.
type entry struct {
	Listed
	name string // below the prefix, before the rule for shapes

	// served has two members when a series without labels stays under a name that the
	// others do not fit.
	served []registration
}

type registration struct {
	placement
	source pmda.Source
	inDom  *sharedInDom // nil unless it has instances, in its family's domain
}

// A placement is a name, and which series of a metric are served under it.
type placement struct {
	shape.Target
	labelledOnly bool
}

// NewMirror returns a mirror that has registered nothing yet. With a nil naming, names and
// ids follow from the data alone.
func NewMirror(set *Set, reg *pmda.Registry, naming Naming) *Mirror {
	mr := &Mirror{set: set, reg: reg, log: ratelog.New(reg.Logger()), naming: naming}
	if mr.inDoms = (inDoms{map[string]*sharedInDom{}, map[int]*sharedInDom{}}); naming == nil {
		mr.naming = &dataNaming{Mirror: mr}
	}
	return mr
}

// Close unregisters everything, for good: a snapshot may still be under way.
func (mr *Mirror) Close() {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	mr.closed = true
	for _, e := range mr.entries {
		mr.withdraw(e)
	}
}

// Sync registers and unregisters metrics to match the set. It returns a sentence for
// each metric that is left out, or has a second name.
func (mr *Mirror) Sync() (problems []string) {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	if mr.closed || mr.set.Version() == mr.version {
		return nil
	}
	list, version := mr.set.List()
	for _, e := range mr.replaceEntries(list) {
		change, err := mr.place(e)
		if errors.Is(err, pmda.ErrConflict) { // with one of the program's own
			if spare := mr.naming.GiveWay(&e.Desc); spare != e.name {
				mr.rename(e, spare)
				change, err = mr.place(e)
			}
		}
		if err != nil {
			mr.withdraw(e)
			mr.log.Warn("metric left out", e.subject(), err)
			problems = append(problems, fmt.Sprintf("%s.%.255s is not served: %v", mr.set.prefix, e.name, err))
		} else if change != nil {
			problems = append(problems, change.String()) // It moves back when its first name has been forgotten.
		}
	}
	if mr.version = version; problems != nil {
		mr.version = 0
	}
	return problems
}

// replaceEntries returns the entries for list. It first withdraws all that have gone, changed
// or given way, so that their names are free.
func (mr *Mirror) replaceEntries(list []Listed) []*entry {
	descs := make([]*Desc, len(list))
	for i, l := range list {
		descs[i] = &l.Desc
	}
	old, entries := mr.entries, make([]*entry, len(list))
	mr.entries = make(map[Identity]*entry, len(list))
	names, usual := mr.naming.Names(descs)
	for i, name := range names {
		id := descs[i].Identity()
		e := old[id]
		if e == nil {
			e = &entry{Listed: list[i], name: usual[i]}
		}
		if e.Metric != list[i].Metric {
			mr.withdraw(e)
		}
		if e.Listed = list[i]; e.name != name {
			mr.rename(e, name)
		}
		entries[i], mr.entries[id] = e, e
		delete(old, id)
	}
	for _, e := range old {
		mr.withdraw(e)
	}
	return entries
}

func (mr *Mirror) rename(e *entry, name string) {
	mr.withdraw(e)
	e.name = name
	mr.log.Print(slog.LevelWarn, "metric renamed, as its name clashes with another", e.subject(), slog.String("name", mr.set.prefix+"."+name))
}

func (d *Desc) subject() slog.Attr {
	return slog.String("metric", labelset.Shorten(d.Identity().name()))
}

// place registers e where the rule for shapes puts it, unless it is there already.
func (mr *Mirror) place(e *entry) (*shape.Change, error) {
	offered := e.Shape()
	offered.Instances = offered.Instances || e.labelled
	plan := mr.naming.Plan(&e.Desc, mr.set.prefix+"."+e.name, offered)
	wanted := []placement{{plan.Target, plan.Plain != nil}}
	if plan.Plain != nil && e.plain {
		wanted = append(wanted, placement{Target: *plan.Plain})
	}
	if slices.EqualFunc(wanted, e.served, func(a placement, b registration) bool {
		return a.Name == b.Name && a.Shape == b.Shape && a.labelledOnly == b.labelledOnly
	}) {
		return plan.Change, nil
	}
	mr.withdraw(e)
	for _, p := range wanted {
		register := func(m pmda.Metric, inDom *pmda.InDom) error { return mr.register(e, p, m, inDom) }
		if err := mr.naming.Register(&e.Desc, p.Target, register); err != nil {
			return nil, err
		}
	}
	if plan.Change != nil {
		plan.Change.Log(mr.log)
	}
	return plan.Change, nil
}

func (mr *Mirror) register(e *entry, p placement, m pmda.Metric, inDom *pmda.InDom) error {
	m.Name, m.Sem, m.Units = p.Name, p.Shape.Sem, p.Shape.Units
	if e.Derived && e.part.PerClient() {
		m.Allow = func(*pmda.Client) bool { return true } // Clients share no reading of such a metric.
	}
	r, values := registration{placement: p}, column(m, e.Type, p.Shape.Type, e.Derived || !p.Shape.Instances)
	switch {
	case !p.Shape.Instances:
		r.source = mr.set.group(e.Metric, values)
	case inDom != nil:
		r.source = mr.set.table(e.Metric, values, inDom, p.labelledOnly, false)
	default:
		r.inDom = mr.inDoms.find(mr.set.prefix+"/"+e.InDom(), e.InDomHelp(), p.InDom)
		r.source = mr.set.table(e.Metric, values, &r.inDom.InDom, p.labelledOnly, true)
	}
	if err := mr.reg.Register(r.source); err != nil {
		return err
	}
	if r.inDom != nil {
		desc, _ := mr.reg.LastDesc(p.Name)
		mr.inDoms.use(r.inDom, desc.InDom.Serial())
	}
	e.served = append(e.served, r)
	return nil
}

func (mr *Mirror) withdraw(e *entry) {
	for _, r := range e.served {
		mr.reg.Unregister(r.source)
		if r.inDom != nil {
			mr.inDoms.release(r.inDom)
		}
	}
	e.served = nil
}
