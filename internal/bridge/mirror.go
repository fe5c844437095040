package bridge

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/pcp"
)

// patience is how long a metric stays that only faulty readings have lacked.
const patience = time.Hour

var errMissing = fmt.Errorf("missing from a reading that partly failed: %w", pcp.ErrAgain)

// A mirror is the metrics that one tree has in one registry.
type mirror struct {
	prefix string
	reg    *pmda.Registry
	log    *ratelog.Log

	mu       sync.Mutex
	closed   bool
	readings uint64
	entries  map[identity]*entry
	inDoms   map[string]*sharedInDom
}

func newMirror(prefix string, reg *pmda.Registry) *mirror {
	return &mirror{
		prefix: prefix, reg: reg, log: ratelog.New(reg.Logger()),
		entries: map[identity]*entry{}, inDoms: map[string]*sharedInDom{},
	}
}

// update follows a reading. Its fault does not say which metrics it cost, so
// all that are missing stay, and fail.
func (mr *mirror) update(metrics []Metric, fault error, now time.Time) {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	if mr.closed {
		return
	}
	if fault != nil {
		mr.log.Warn("some metrics could not be read", slog.String("prefix", mr.prefix), fault)
	}
	mr.readings++
	formerly := map[string]shape{} // of the names given up in this update
	unsettled := false
	for i := range metrics {
		unsettled = mr.take(&metrics[i], now, formerly) || unsettled
	}
	for id, e := range mr.entries {
		switch {
		case e.reading == mr.readings:
		case fault != nil && now.Sub(e.seen) < patience:
			e.current.Store(nil)
		default:
			mr.withdraw(e, formerly)
			delete(mr.entries, id)
		}
	}
	if unsettled {
		mr.settle(formerly)
	}
}

// close unregisters everything, for good: a reading may still be under way.
func (mr *mirror) close() {
	mr.mu.Lock()
	defer mr.mu.Unlock()
	mr.closed = true
	for _, e := range mr.entries {
		mr.reg.Unregister(e.source)
	}
}

// take gives m to its entry, and reports whether that has yet to be registered.
func (mr *mirror) take(m *Metric, now time.Time, formerly map[string]shape) bool {
	id := m.identity()
	e := mr.entries[id]
	switch {
	case e == nil:
		e = &entry{id: id}
		mr.entries[id] = e
	case e.reading == mr.readings:
		mr.log.Warn("metric left out", mr.subject(id), errors.New("the reading has it twice"))
		return false
	case !e.declared.Singular:
		m.Singular = false // or the descriptor would flap as labelled series come and go
	}
	if !e.describes(m) {
		mr.withdraw(e, formerly)
		e.declare(m)
	}
	e.reading, e.seen = mr.readings, now
	e.current.Store(m)
	return e.source == nil
}

// settle names and registers the entries that are not registered, and moves any
// that are in their way.
func (mr *mirror) settle(formerly map[string]shape) {
	ids := slices.SortedFunc(maps.Keys(mr.entries), identity.compare)
	for _, id := range clashing(ids) {
		if e := mr.entries[id]; !e.moved {
			mr.withdraw(e, formerly)
			mr.move(e)
		}
	}
	for _, id := range ids {
		e := mr.entries[id]
		if e.source != nil {
			continue
		}
		err := mr.register(e)
		if errors.Is(err, pmda.ErrConflict) && !e.moved { // with one of the program's own
			mr.move(e)
			err = mr.register(e)
		}
		if err != nil {
			mr.log.Warn("metric left out", mr.subject(id), err)
		} else if old, ok := formerly[e.name()]; ok && old != e.shape {
			mr.log.Print(slog.LevelWarn, "metric changed its descriptor; running clients should be restarted", mr.subject(id))
		}
	}
}

func (mr *mirror) move(e *entry) {
	e.moved = true
	mr.log.Print(slog.LevelWarn, "metric renamed, as its name clashes with another", mr.subject(e.id),
		slog.String("name", mr.prefix+"."+e.name()))
}

func (mr *mirror) subject(id identity) slog.Attr { return slog.String("metric", id.name) }

// A sharedInDom lasts as long as a registered metric uses it.
type sharedInDom struct {
	pmda.InDom
	users int
}

func (mr *mirror) register(e *entry) error {
	m := e.metric(mr.prefix)
	if err := m.Labels.Validate(); err != nil {
		mr.log.Warn("labels left out", mr.subject(e.id), err)
		m.Labels = nil
	}
	if e.declared.Singular {
		return mr.admit(e, e.group(m))
	}
	d := mr.inDoms[e.shape.inDom]
	if d == nil {
		d = &sharedInDom{InDom: pmda.InDom{Name: mr.prefix + "/" + e.shape.inDom, Help: "series of " + e.declared.Family}}
	}
	if err := mr.admit(e, e.table(m, &d.InDom)); err != nil {
		return err
	}
	d.users++
	mr.inDoms[e.shape.inDom] = d
	return nil
}

func (mr *mirror) admit(e *entry, source pmda.Source) error {
	err := mr.reg.Register(source)
	if err == nil {
		e.source = source
	}
	return err
}

func (mr *mirror) withdraw(e *entry, formerly map[string]shape) {
	if e.source == nil {
		return
	}
	mr.reg.Unregister(e.source)
	e.source, formerly[e.name()] = nil, e.shape
	if d := mr.inDoms[e.shape.inDom]; d != nil {
		if d.users--; d.users == 0 {
			delete(mr.inDoms, e.shape.inDom)
		}
	}
}
