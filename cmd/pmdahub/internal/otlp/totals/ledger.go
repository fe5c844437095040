package totals

import (
	"maps"
	"slices"

	"github.com/pmdago/pmda/internal/quota"
)

// spareEntries is how many entries a ledger keeps beyond their time. They let it
// know a short run whose push comes again.
const spareEntries = 1024

// A ledger remembers runs or senders. It grows with those that are going, and not
// with those that have ended.
type ledger[V any] struct {
	entries map[uint64]entry[V]
	pruneAt int
	bytes   int
}

type entry[V any] struct {
	keep  Time // until then it must not be forgotten
	bytes int
	value V
}

// put adds or replaces an entry. It fails only if that is over the quota.
func (l *ledger[V]) put(key uint64, e entry[V], q *quota.Quota) error {
	if growth := e.bytes - l.entries[key].bytes; growth != 0 {
		if err := q.Take(quota.Amount{quota.Bytes: growth}); err != nil {
			return err
		}
		l.bytes += growth
	}
	if l.entries == nil {
		l.entries = map[uint64]entry[V]{}
	}
	l.entries[key] = e
	return nil
}

func (l *ledger[V]) remove(key uint64, q *quota.Quota) {
	if e, known := l.entries[key]; known {
		delete(l.entries, key)
		l.bytes -= e.bytes
		q.Release(quota.Amount{quota.Bytes: e.bytes})
	}
}

// thin forgets all but the latest of the entries whose time is up, if there may be many.
func (l *ledger[V]) thin(now Time, q *quota.Quota, forget func(V)) {
	if len(l.entries) < max(l.pruneAt, 2*spareEntries) {
		return
	}
	var lapsed []Time
	for _, e := range l.entries {
		if e.keep < now {
			lapsed = append(lapsed, e.keep)
		}
	}
	if len(lapsed) > spareEntries {
		slices.Sort(lapsed)
		l.prune(lapsed[len(lapsed)-spareEntries], q, forget)
	}
	l.pruneAt = len(l.entries) + len(l.entries)/2
}

// prune forgets the entries whose time was up before cutoff.
func (l *ledger[V]) prune(cutoff Time, q *quota.Quota, forget func(V)) {
	before := len(l.entries)
	for key, e := range l.entries {
		if e.keep < cutoff {
			forget(e.value)
			l.remove(key, q)
		}
	}
	if len(l.entries) < before/2 { // A map does not shrink by itself.
		l.entries = maps.Collect(maps.All(l.entries))
	}
}

// sweep is the upkeep of a ledger that may be idle.
func (l *ledger[V]) sweep(now, cutoff Time, q *quota.Quota, forget func(V)) {
	l.prune(cutoff, q, forget)
	l.pruneAt = 0
	l.thin(now, q, forget)
}
