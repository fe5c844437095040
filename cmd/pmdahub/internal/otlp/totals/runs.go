package totals

import (
	"math/bits"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/pmdago/pmda/internal/quota"
)

const runBytes = 96

// A run is how far one run has counted in one series.
type run[V any] struct {
	id      uint64
	time    uint64 // of its highest point, with the lowest bit set if it has had more than one
	highest V
}

// Runs holds the runs of a family's series. Each series has room for one of its own,
// so this is empty for a sender that has no replicas and has never restarted.
type Runs[V any] struct {
	// Interrupted says that an earlier hub served the family, and left no totals.
	Interrupted bool

	ledger ledger[run[V]]

	// forgotten is the last time of a periodic run that is no longer here. A run that
	// began before then may be that one, back from a long silence.
	forgotten uint64
}

// A current is the run that a series holds itself.
type current[V any] struct {
	run[V]
	keep Time // 0 until the series has had a point
}

// Mix combines two hashes. Saved runs depend on it.
func Mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
	return high ^ low
}

func runKey(series string, id uint64) uint64 { return Mix(xxhash.Sum64String(series), id) }

// find returns the run of a point, or a new one.
func (all *Runs[V]) find(own *current[V], series string, a *Arrival) (r run[V], known bool) {
	id := Mix(a.id, a.Start)
	if own.id == id {
		return own.run, true
	}
	a.Overlap = a.Overlap || a.Start != 0 && a.Start < own.time && own.time <= a.Time
	e, known := all.ledger.entries[runKey(series, id)]
	e.value.id = id
	return e.value, known
}

// store remembers r, which takes that many bytes beside a run's own.
func (all *Runs[V]) store(own *current[V], series string, r run[V], bytes int, a *Arrival) error {
	if own.id != r.id && own.id != 0 {
		all.ledger.thin(a.Now, a.Quota, all.forget)
		if own.keep >= a.Now {
			return all.ledger.put(runKey(series, r.id), entry[run[V]]{a.keep(), runBytes + bytes, r}, a.Quota)
		}
		if all.ledger.put(runKey(series, own.id), entry[run[V]]{own.keep, runBytes + bytes, own.run}, a.Quota) != nil {
			all.forget(own.run)
		}
		all.ledger.remove(runKey(series, r.id), a.Quota)
	}
	own.run, own.keep = r, a.keep()
	return nil
}

func (all *Runs[V]) forget(r run[V]) {
	if r.time&1 != 0 {
		all.forgotten = max(all.forgotten, r.time)
	}
}

// countsWhole reports whether the first point of a run is all news. If some of it may have
// been served before, or built up unseen, adding it would show as a false rate.
func (all *Runs[V]) countsWhole(a *Arrival) bool {
	if a.Start == 0 {
		return !all.Interrupted || a.Now > a.horizon.Add(FirstLifetime)
	}
	age := a.time() - min(a.Start, a.time()) // It holds even if the sender's clock is wrong.
	return age <= uint64(a.Now-a.horizon) && (a.Start >= all.forgotten || !a.sender.resumed)
}

// Sweep forgets the runs that have been silent since cutoff, and others if there are many.
func (all *Runs[V]) Sweep(now, cutoff Time, q *quota.Quota) (bytes int) {
	all.ledger.sweep(now, cutoff, q, all.forget)
	return all.ledger.bytes
}

// A step is what a cumulative point means for its series.
type step int

const (
	ignore   step = iota // its run has counted further already
	baseline             // only what follows it is added
	whole                // all of it is added
	increase             // what is above the run's highest is added
)

// judge decides on a point, and moves its run's time on. lower says that it is below the highest of its run.
func (all *Runs[V]) judge(r *run[V], known, lower bool, a *Arrival) (step, time.Duration) {
	later, over := a.time() > r.time|1, a.spread(span(r.time, a.time()))
	if r.time = r.time&1 | a.time()&^1; known && later {
		r.time |= 1
	}
	switch {
	case !known && all.countsWhole(a):
		return whole, a.firstSpread()
	case !known:
		return baseline, 0
	case !lower:
		return increase, over
	case a.Start == 0 && later: // Without a start, only a fall shows a new run.
		return whole, over
	}
	return ignore, 0
}
