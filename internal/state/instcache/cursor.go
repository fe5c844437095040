package instcache

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

var (
	// ErrDuplicate means that the name or id is already in this collection.
	ErrDuplicate = errors.New("added twice in one collection")
	// ErrClosed means that the cursor or its cache was closed.
	ErrClosed = errors.New("the instance domain is closed")
)

// A Cursor numbers the rows of one table, collection after collection. One
// goroutine at a time may use it, but any may call Close.
//
// Rows mostly come in the same order as last time, so the cursor keeps that
// order and walks along it. Only when a row is not the expected one does it
// lock the domain and start on a new order.
type Cursor struct {
	// Only the cursor's user changes these. Others read order under the lock.
	order    []row // the last collection
	pos      int   // the row expected next
	runStart int   // order[runStart:pos] came as expected, and is not yet in newOrder
	previous int   // the position in order of the last row that was found there
	diverged bool  // this collection differs from order
	steady   int   // collections since one diverged

	// SharesNames says that the user holds on to the names that it adds, so the cache
	// keeps those very strings and makes no copies.
	SharesNames bool

	cache    *Cache
	outdated atomic.Bool // order may hold entries that were removed

	// The domain's lock guards these, and the slots in order.
	newOrder []row   // this collection so far, once it has diverged
	places   []int32 // by slot: the position in order plus one, absent or taken
	closed   bool
}

type row struct {
	name string
	id   int32 // unmatchable once Next must not match the row
	slot slot
}

const unmatchable = -1

// Cursor returns a new cursor, which holds no instances.
func (c *Cache) Cursor() *Cursor {
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	cursor := &Cursor{cache: c, closed: c.closed}
	if !c.closed {
		c.d.cursors[cursor] = struct{}{}
	}
	return cursor
}

// Begin starts a collection. One that was never ended counts as incomplete.
func (c *Cursor) Begin() {
	if c.diverged {
		c.End(false)
	}
	c.pos, c.runStart, c.previous = 0, 0, -1
	if c.outdated.Load() {
		c.dropRemoved()
	}
}

// Reserve makes room for a collection of n rows, if the cursor has had none yet.
func (c *Cursor) Reserve(n int) {
	if len(c.order) > 0 {
		return
	}
	d := c.cache.lock()
	defer d.mu.Unlock()
	d.reserve(n)
	c.newOrder = slices.Grow(c.newOrder, n)
}

// Next adds the row if it is the one that came next last time. If not, it does
// nothing and the caller must call Add. It is small enough to be inlined.
func (c *Cursor) Next(name string) (id int32, ok bool) {
	if uint(c.pos) < uint(len(c.order)) {
		if r := &c.order[c.pos]; r.name == name && r.id != unmatchable {
			c.pos++
			return r.id, true
		}
	}
	return 0, false
}

// Add adds a row to the collection and returns its id. A new name gets the next
// id in sequence.
func (c *Cursor) Add(name string) (int32, error) { return c.add(name, "") }

// AddKeyed is like Add, but a new name gets the id that the C library's
// pmdaCacheStoreKey would give it. An empty key stands for the name. A known name
// keeps its id, whatever the key.
func (c *Cursor) AddKeyed(key, name string) (int32, error) { return c.add(name, cmp.Or(key, name)) }

func (c *Cursor) add(name, key string) (int32, error) {
	if id, ok := c.Next(name); ok {
		return id, nil
	}
	d := c.cache.lock()
	defer d.mu.Unlock()
	return c.addLocked(name, key, none)
}

// addLocked adds a row that was not expected. Its slot is none unless that is known.
func (c *Cursor) addLocked(name, key string, s slot) (id int32, err error) {
	if c.closed {
		return 0, ErrClosed
	}
	if c.diverge(); s == none {
		if s, err = c.cache.d.assign(name, key, c.SharesNames); err != nil {
			return 0, err
		}
	}
	if e := &c.cache.d.entries[s]; c.SharesNames && e.holders == 0 {
		e.name = name // This frees the one that was loaded.
	}
	return c.take(s)
}

// AddID adds a row with an id of the author's choice, which is not saved, and is
// forgotten once inactive. The id, or the name, is taken from any instance that
// had it before this collection. In a Numbered domain, names may repeat.
func (c *Cursor) AddID(id int32, name string) (int32, error) {
	if id < 0 {
		return 0, fmt.Errorf("instance %q: the id %d is negative", name, id)
	}
	if c.pos < len(c.order) && c.order[c.pos].id == id {
		if _, ok := c.Next(name); ok {
			return id, nil
		}
	}
	d := c.cache.lock()
	defer d.mu.Unlock()
	if c.closed {
		return 0, ErrClosed
	}
	c.diverge()
	sameID := d.findID(id)
	if sameID != none && d.entries[sameID].name == name {
		return c.take(sameID)
	}
	clashing := [...]slot{sameID, none}
	if !d.numbered {
		clashing[1] = d.findName(name)
	}
	for _, s := range clashing {
		if err := c.checkClash(s); err != nil {
			return 0, fmt.Errorf("instance %q with id %d clashes with %w", name, id, err)
		}
	}
	for _, s := range clashing {
		c.evict(s)
	}
	insert := d.insert
	if d.numbered && d.findName(name) != none {
		insert = d.insertUnnamed
	}
	s := insert(record{id: id, name: strings.Clone(name)})
	d.entries[s].explicit = true
	return c.take(s)
}

// checkClash returns an error if the entry may not lose its id or name to AddID.
func (c *Cursor) checkClash(s slot) error {
	if s == none {
		return nil
	}
	e, place := &c.cache.d.entries[s], c.place(s)
	if place == taken {
		return fmt.Errorf("%q, id %d: %w", e.name, e.id, ErrDuplicate)
	}
	if others := e.holders - min(place, 1); others > 0 && !e.explicit {
		return fmt.Errorf("%q, which has the automatic id %d in another table", e.name, e.id)
	}
	return nil
}

func (c *Cursor) evict(s slot) {
	if s == none {
		return
	}
	d := c.cache.d
	if place := c.place(s); place > 0 {
		c.order[place-1].id = unmatchable
	}
	if d.remove(s); !d.entries[s].explicit {
		d.changed()
	}
}

// Peek returns the id of a name, if it has one. It adds nothing.
func (c *Cursor) Peek(name string) (id int32, known bool) {
	if c.pos < len(c.order) {
		if r := &c.order[c.pos]; r.name == name && r.id != unmatchable {
			return r.id, true
		}
	}
	d := c.cache.lock()
	defer d.mu.Unlock()
	if s := d.findName(name); s != none {
		return d.entries[s].id, true
	}
	return 0, false
}

// End ends a collection. If it is complete, the cursor lets go of the instances
// that were not added. Either way, every id handed out now survives kill -9.
// It reports whether the rows differ from those of the last collection.
func (c *Cursor) End(complete bool) (changed bool) {
	now := time.Now()
	same := !c.diverged && (c.pos == len(c.order) || !complete)
	if c.steady++; same && c.steady != keepSpare && now.UnixNano() < c.cache.d.upkeepAt.Load() {
		return false
	}
	d := c.cache.lock()
	switch {
	case c.closed:
		c.order, c.diverged = nil, false
		d.mu.Unlock()
		return true
	case !same:
		c.diverge()
		c.adoptNewOrder(complete, stampOf(now))
	case c.steady >= keepSpare:
		c.newOrder, d.byID = nil, nil
	}
	d.upkeep(now, complete)
	d.mu.Unlock()
	d.logNewIDs()
	d.limiter.enforce()
	return !same
}

// Close lets go of the cursor's instances.
func (c *Cursor) Close() {
	c.cache.d.mu.Lock()
	defer c.cache.d.mu.Unlock()
	c.close()
}

func (c *Cursor) close() {
	if c.closed {
		return
	}
	d, now := c.cache.d, stampOf(time.Now())
	for s, place := range c.places {
		if place != absent {
			d.release(slot(s), now)
		}
	}
	c.closed, c.places, c.newOrder = true, nil, nil
	delete(d.cursors, c)
	d.planUpkeep()
}
