package instcache

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// keyedTries is how many hashed ids pmdaCache tries for a key.
const keyedTries = 10

// A domain is the state behind the caches of one instance domain.
type domain struct {
	dir      *statedir.Dir
	file     string
	loaded   sync.Once
	readOnly bool // the files must be left alone; set by load
	journal  journal
	limiter  *limiter

	upkeepAt atomic.Int64 // Unix nanoseconds; until then a steady End takes no lock

	mu sync.Mutex // guards the fields below; never held during I/O, except by load
	table
	header
	cursors  map[*Cursor]struct{}
	next     uint32 // where the search for a free id starts
	active   int    // entries that have holders
	garbage  int    // removed entries that have none
	readers  int    // writers of files, for whom the slots must stay put
	unlogged slot   // the first entry that the journal lacks, or none
	dirty    bool   // a save has been asked for and has not begun

	activeChanges uint64 // counts the changes to the active entries, and to how they are shown

	name        string // for the log
	inactive    int    // the sum of inactiveUnits
	published   int    // what the limiter knows of that
	forgotten   int    // the instances that the limit has cost
	warnedAt    time.Time
	hasReserved bool  // the limiter may be keeping some of its ids
	expectUntil int64 // when entries stop being expected

	clock     uint32        // the stamp for new entries, read once a collection
	expire    time.Duration // negative for never
	sweepAt   int64         // when an inactive entry may next have expired
	restampAt int64         // when the saved stamp of an active entry gets too old
}

func newDomain(dir *statedir.Dir, file string, l *limiter) *domain {
	return &domain{
		dir: dir, file: file, limiter: l, header: header{maxID: math.MaxInt32},
		cursors: map[*Cursor]struct{}{}, unlogged: none, restampAt: never, expectUntil: never,
	}
}

// configure applies the options of a cache that is being used for the first time.
func (d *domain) configure(o Options) {
	d.name, d.clock = o.Name, stampOf(time.Now())
	d.setExpire(cmp.Or(o.Expire, DefaultExpire))
	if o.Numbered != d.numbered || o.Verbatim != d.verbatim {
		d.verbatim = o.Verbatim
		d.setNumbered(o.Numbered)
		d.activeChanges++
		if d.next > 0 || d.reuse { // else no id was ever ours, and there is no file
			d.changed()
		}
	}
	for _, in := range o.Seed {
		if in.ID >= 0 && in.ID <= d.maxID && d.findID(in.ID) == none && d.findName(in.Name) == none {
			d.create(in.ID, strings.Clone(in.Name), "")
			d.next = max(d.next, uint32(in.ID)+1)
		}
	}
}

// changed asks for a save.
func (d *domain) changed() {
	if !d.dirty {
		d.dirty = true
		d.dir.Changed(d)
	}
}

// create adds an instance that is to be saved.
func (d *domain) create(id int32, name, key string) slot {
	r := record{id: id, stamp: d.clock, name: name, key: name}
	if key != name {
		r.key = strings.Clone(key)
	}
	s := d.insert(r)
	d.inactive += d.inactiveUnits(s)
	if d.unlogged == none {
		d.unlogged = s
	}
	return s
}

// assign returns the entry for a name, and makes one if need be. An empty key
// asks for the next id in sequence. The name may be a slice of something large, so
// it is copied unless it is shared.
func (d *domain) assign(name, key string, shared bool) (slot, error) {
	if s := d.findName(name); s != none {
		return s, nil
	}
	id, ok := d.keyedID(name, key)
	if !ok {
		id, ok = d.nextID()
	}
	if !ok {
		return none, fmt.Errorf("instance %q: all ids from 0 to %d, the limit in the file %s, are in use", name, d.maxID, d.file)
	}
	if !shared {
		name = strings.Clone(name)
	}
	return d.create(id, name, key), nil
}

func (d *domain) keyedID(name, key string) (int32, bool) {
	if key == "" {
		return 0, false
	}
	d.reuse = true
	var hash uint32
	for range keyedTries {
		hash = keyHash(key, hash)
		id := int32(hash % (uint32(d.maxID) + 1))
		if d.findID(id) == none && (!d.hasReserved || !d.limiter.isReserved(d, id, name)) {
			return id, true
		}
	}
	return 0, false
}

func (d *domain) nextID() (int32, bool) {
	for range uint32(d.maxID) + 1 {
		if d.next > uint32(d.maxID) {
			d.next, d.reuse = 0, true
		}
		id := int32(d.next)
		if d.next++; d.findID(id) == none {
			return id, true
		}
	}
	return 0, false
}

// hold counts one more cursor as holding an entry.
func (d *domain) hold(s slot) {
	e := &d.entries[s]
	d.inactive -= d.inactiveUnits(s)
	e.expected = false
	if e.holders++; e.holders > 1 {
		return
	}
	d.activeChanges++
	if d.active++; !e.explicit {
		d.restampAt = min(d.restampAt, d.staleAt(e.stamp))
	}
}

// release undoes hold.
func (d *domain) release(s slot, now uint32) {
	e := &d.entries[s]
	if e.holders--; e.holders > 0 {
		return
	}
	d.active--
	d.activeChanges++
	switch {
	case e.removed:
		d.garbage++
	case e.explicit:
		d.remove(s)
	default:
		e.stamp = now
		d.inactive += d.inactiveUnits(s)
		d.sweepAt = min(d.sweepAt, d.expiresAt(now))
	}
}

// remove forgets an entry. Cursors that hold it let go when they next collect.
func (d *domain) remove(s slot) {
	d.inactive -= d.inactiveUnits(s)
	d.unindex(s)
	if d.entries[s].holders == 0 {
		d.garbage++
		return
	}
	d.activeChanges++
	for c := range d.cursors {
		c.outdated.Store(true)
	}
}
