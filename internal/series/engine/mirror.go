package engine

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/series/labelset"
)

// A Mirror keeps the metrics of a Set registered below a prefix. It is safe for concurrent use.
type Mirror struct {
	set    *Set
	prefix string
	reg    *pmda.Registry
	log    *ratelog.Log

	mu      sync.Mutex // guards the fields below
	closed  bool
	version uint64 // of the set, or 0 if an entry needs looking at each time
	entries map[identity]*entry
	namer   Namer
	inDoms  inDoms
}

// An entry is one metric in the registry.
type entry struct {
	listed
	name string // below the prefix, before the rule for shapes

	// served has two members when a series without labels stays under a name that the
	// others do not fit.
	served []registration
}

// A placement is a name, and which series of a metric are served under it.
type placement struct {
	shape.Target
	labelledOnly bool
}

type registration struct {
	placement
	source pmda.Source
	inDom  *sharedInDom // nil without instances
}

// NewMirror returns a mirror that has registered nothing yet.
func NewMirror(set *Set, prefix string, reg *pmda.Registry) *Mirror {
	return &Mirror{set: set, prefix: prefix, reg: reg, log: ratelog.New(reg.Logger())}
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

// Sync registers and unregisters metrics to match the set.
func (mr *Mirror) Sync() {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	list, version := mr.set.list(mr.version)
	if mr.closed || version == mr.version {
		return
	}
	mr.version = version
	slices.SortFunc(list, func(a, b listed) int { return a.compare(&b.Desc) })
	for _, e := range mr.replaceEntries(list) {
		err := mr.place(e)
		if errors.Is(err, pmda.ErrConflict) && e.name != e.identity().spareName() { // with one of the program's own
			mr.rename(e, mr.namer.move(e.identity()))
			err = mr.place(e)
		}
		if err != nil {
			mr.withdraw(e)
			mr.log.Warn("metric left out", e.subject(), err)
			mr.version = 0
		}
	}
}

// replaceEntries returns the entries for list. It first withdraws all that have gone, changed
// or given way, so that their names are free.
func (mr *Mirror) replaceEntries(list []listed) []*entry {
	descs := make([]*Desc, len(list))
	for i, l := range list {
		descs[i] = &l.Desc
	}
	old, entries := mr.entries, make([]*entry, len(list))
	mr.entries = make(map[identity]*entry, len(list))
	for i, name := range mr.namer.Names(descs, mr.wasServed) {
		id := descs[i].identity()
		e := old[id]
		if e == nil {
			e = &entry{listed: list[i], name: descs[i].firstName()}
		}
		if e.Metric != list[i].Metric {
			mr.withdraw(e)
		}
		if e.listed = list[i]; e.name != name {
			mr.rename(e, name)
		}
		entries[i], mr.entries[id] = e, e
		delete(old, id)
	}
	for e := range maps.Values(old) {
		mr.withdraw(e)
	}
	return entries
}

func (mr *Mirror) wasServed(name string) bool {
	_, served := mr.reg.LastDesc(mr.prefix + "." + name)
	return served
}

func (mr *Mirror) rename(e *entry, name string) {
	mr.withdraw(e)
	e.name = name
	mr.log.Print(slog.LevelWarn, "metric renamed, as its name clashes with another", e.subject(), slog.String("name", mr.prefix+"."+name))
}

func (d *Desc) subject() slog.Attr {
	return slog.String("metric", labelset.Shorten(d.identity().name()))
}

// place registers e where the rule for shapes puts it, unless it is there already.
func (mr *Mirror) place(e *entry) error {
	offered := e.Shape()
	offered.Instances = offered.Instances || e.labelled
	plan := shape.Place(mr.reg.LastDesc, mr.prefix+"."+e.name, offered)
	wanted := []placement{{plan.Target, plan.Plain != nil}}
	if plan.Plain != nil && e.plain {
		wanted = append(wanted, placement{Target: *plan.Plain})
	}
	if plan.Change != nil {
		mr.version = 0 // It moves back when its first name has been forgotten.
	}
	if slices.EqualFunc(wanted, e.served, func(p placement, r registration) bool {
		return p.Name == r.Name && p.labelledOnly == r.labelledOnly
	}) {
		return nil
	}
	mr.withdraw(e)
	for _, p := range wanted {
		if err := mr.register(e, p); err != nil {
			return err
		}
	}
	if plan.Change != nil {
		attrs := plan.Change.Attrs()
		mr.log.Print(slog.LevelWarn, shape.Message, attrs[0], attrs[1:]...)
	}
	return nil
}

func (mr *Mirror) register(e *entry, p placement) error {
	m, err := e.Declaration(strings.TrimPrefix(p.Name, mr.prefix+"."))
	if err != nil {
		mr.log.Warn("labels left out", e.subject(), err)
	}
	m.Name = p.Name
	r, values := registration{placement: p}, column(m, e.Type, p.Shape.Type, e.Derived || !p.Shape.Instances)
	if p.Shape.Instances {
		r.inDom = mr.inDoms.find(mr.prefix+"/"+e.InDom(), e.InDomHelp(), p.InDom)
		r.source = mr.set.table(e.Metric, values, &r.inDom.InDom, p.labelledOnly)
	} else {
		r.source = mr.set.group(e.Metric, values)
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
