package bridge

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/registry/shape"
)

// maxMissing is how many metrics stay listed that only failed readings have lacked.
const maxMissing = 10_000

// A mirror is the metrics that one tree has in one registry.
type mirror struct {
	prefix string
	reg    *pmda.Registry
	log    *ratelog.Log

	mu       sync.Mutex // guards the fields below
	closed   bool
	readings uint64
	entries  map[identity]*entry
	inDoms   inDoms
}

func newMirror(prefix string, reg *pmda.Registry) *mirror {
	return &mirror{prefix: prefix, reg: reg, log: ratelog.New(reg.Logger()), entries: map[identity]*entry{}}
}

// update follows a reading. A failure does not say which metrics it cost, so
// all that are missing stay, and fail.
func (mr *mirror) update(reading Reading, failure error) {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	if mr.closed {
		return
	}
	if failure != nil {
		mr.log.Warn("some metrics could not be read", slog.String("prefix", mr.prefix), failure)
	}
	if reading.Skipped != nil {
		mr.log.Warn("some metrics cannot be served", slog.String("prefix", mr.prefix), reading.Skipped)
	}
	mr.readings++
	unregistered := false
	for i := range reading.Metrics {
		unregistered = mr.take(&reading.Metrics[i]) || unregistered
	}
	if failure != nil {
		mr.dropMissing(maxMissing)
	} else {
		mr.dropMissing(0)
	}
	if unregistered {
		mr.registerAll()
	}
}

// close unregisters everything, for good: a reading may still be under way.
func (mr *mirror) close() {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	mr.closed = true
	for _, e := range mr.entries {
		mr.withdraw(e)
	}
}

// take gives m to its entry, and reports whether that has yet to be registered.
func (mr *mirror) take(m *Metric) bool {
	id := m.identity()
	e := mr.entries[id]
	switch {
	case e == nil:
		e = &entry{id: id, moved: m.Spare}
		mr.entries[id] = e
	case e.reading == mr.readings:
		mr.log.Warn("metric left out", subject(id), errTwice)
		return false
	case !e.declared.Singular && !e.renamed:
		m.Singular = false // It fits as it is registered.
	}
	e.reading, e.current = mr.readings, m
	if !e.declared.SameDeclaration(m) || e.renamed && mr.misplaced(e) {
		mr.withdraw(e)
		e.declared = *m
		e.declared.samples = nil
	}
	e.setCurrent(m)
	return len(e.served) == 0
}

// misplaced reports whether an entry that has a second name should move. It
// should when the first name has been forgotten, and when its series without
// labels has come or gone.
func (mr *mirror) misplaced(e *entry) bool {
	return !slices.EqualFunc(e.placements(mr.plan(e)), e.served, func(p placement, r *registration) bool {
		return p.Name == r.Name && p.labelledOnly == r.labelledOnly
	})
}

func (mr *mirror) plan(e *entry) shape.Plan {
	return shape.Place(mr.reg.LastDesc, mr.prefix+"."+e.name(), e.declared.Shape())
}

// dropMissing removes the entries that this reading lacked, but for the keep
// that were seen last.
func (mr *mirror) dropMissing(keep int) {
	var missing []*entry
	for _, e := range mr.entries {
		if e.reading != mr.readings {
			missing = append(missing, e)
		}
	}
	slices.SortFunc(missing, func(a, b *entry) int { return cmp.Compare(b.reading, a.reading) })
	for i, e := range missing {
		if i < keep {
			e.setCurrent(nil)
		} else {
			mr.withdraw(e)
			delete(mr.entries, e.id)
		}
	}
}

// registerAll names and registers the entries that are not registered, and moves
// any that are in their way.
func (mr *mirror) registerAll() {
	ids := slices.SortedFunc(maps.Keys(mr.entries), identity.compare)
	for _, id := range clashing(ids) {
		if e := mr.entries[id]; !e.moved {
			mr.move(e)
		}
	}
	for _, id := range ids {
		e := mr.entries[id]
		if len(e.served) > 0 {
			continue
		}
		err := mr.register(e)
		if errors.Is(err, pmda.ErrConflict) && !e.moved { // with one of the program's own
			mr.move(e)
			err = mr.register(e)
		}
		if err != nil {
			mr.withdraw(e)
			mr.log.Warn("metric left out", subject(id), err)
		}
	}
}

func (mr *mirror) move(e *entry) {
	mr.withdraw(e)
	e.moved = true
	mr.log.Print(slog.LevelWarn, "metric renamed, as its name clashes with another", subject(e.id),
		slog.String("name", mr.prefix+"."+e.name()))
}

func subject(id identity) slog.Attr { return slog.String("metric", Shorten(id.name)) }

func (mr *mirror) register(e *entry) error {
	plan := mr.plan(e)
	for _, p := range e.placements(plan) {
		if err := mr.registerAt(e, p); err != nil {
			return err
		}
	}
	if e.renamed = plan.Change != nil; e.renamed {
		attrs := plan.Change.Attrs()
		mr.log.Print(slog.LevelWarn, shape.Message, attrs[0], attrs[1:]...)
	}
	return nil
}

func (mr *mirror) registerAt(e *entry, p placement) error {
	m, err := e.declared.Declaration(strings.TrimPrefix(p.Name, mr.prefix+"."))
	if err != nil {
		mr.log.Warn("labels left out", subject(e.id), err)
	}
	m.Name = p.Name
	r := &registration{placement: p}
	r.current.Store(e.current)
	if p.Shape.Instances {
		r.inDom = mr.inDoms.find(mr.prefix+"/"+e.declared.InDom(), e.declared.InDomHelp(), p.InDom)
		r.source = r.table(m)
	} else {
		r.source = r.group(m, func() { mr.log.Warn("series left out", subject(e.id), errTwice) })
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

func (mr *mirror) withdraw(e *entry) {
	for _, r := range e.served {
		mr.reg.Unregister(r.source)
		if r.inDom != nil {
			mr.inDoms.release(r.inDom)
		}
	}
	e.served = nil
}
