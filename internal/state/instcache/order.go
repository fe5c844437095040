package instcache

import (
	"slices"
	"time"
)

// This file is what a Cursor does, under the domain's lock, once a collection
// differs from the one before.

// The places of a slot that is not simply in the last order.
const (
	absent = 0
	taken  = -1 // it is in this collection
)

const (
	// A row found at most this far beyond the one before restarts the walk along
	// the last order. In a shuffled collection, that would only add cache misses.
	maxSkip = 64
	// After this many steady collections, the spare order and the index of ids are given back.
	keepSpare = 4
)

func (c *Cursor) place(s slot) int32 {
	if int(s) < len(c.places) {
		return c.places[s]
	}
	return absent
}

// diverge moves the rows that came as expected into the new order.
func (c *Cursor) diverge() {
	if !c.diverged {
		c.diverged = true
		c.cache.d.clock = stampOf(time.Now())
		c.newOrder = slices.Grow(c.newOrder, len(c.order)+len(c.order)/16)
	}
	for i := c.runStart; i < c.pos; i++ {
		c.push(c.order[i])
		c.order[i].id, c.previous = unmatchable, i
	}
	c.runStart = c.pos
}

func (c *Cursor) push(r row) {
	n := len(c.newOrder)
	c.newOrder = extend(c.newOrder, n+1)
	c.newOrder[n] = r
	c.places[r.slot] = taken
}

// take adds an entry to the new order.
func (c *Cursor) take(s slot) (int32, error) {
	d := c.cache.d
	var r row
	switch place := c.place(s); place {
	case taken:
		return d.entries[s].id, ErrDuplicate
	case absent:
		c.places = extend(c.places, int(s)+1)
		d.hold(s)
		r = row{d.entries[s].name, d.entries[s].id, s}
	default:
		i := int(place - 1)
		if c.previous < i && i <= c.previous+maxSkip {
			c.pos, c.runStart = i+1, i+1
		}
		r = c.order[i]
		c.order[i].id, c.previous = unmatchable, i
	}
	c.push(r)
	return r.id, nil
}

// adoptNewOrder makes the new order the last one. After an incomplete collection it
// also has the rows that did not come.
func (c *Cursor) adoptNewOrder(complete bool, now uint32) {
	d := c.cache.d
	for _, r := range c.order {
		switch {
		case r.id == unmatchable && c.places[r.slot] == taken:
		case complete || d.entries[r.slot].removed:
			c.places[r.slot] = absent
			d.release(r.slot, now)
		default:
			c.push(r)
		}
	}
	for i, r := range c.newOrder {
		c.places[r.slot] = int32(i) + 1
	}
	clear(c.order) // it must not keep names alive
	c.order, c.newOrder = c.newOrder, c.order[:0]
	if cap(c.order) > 2*len(c.order)+maxSkip {
		c.order, c.newOrder = slices.Clone(c.order), nil
	}
	c.pos, c.runStart, c.diverged, c.steady = 0, 0, false, 0
}

// dropRemoved stops Next from matching rows that lost their id to another cursor.
func (c *Cursor) dropRemoved() {
	d := c.cache.lock()
	defer d.mu.Unlock()
	if c.outdated.Store(false); c.closed {
		return
	}
	for i := range c.order {
		if r := &c.order[i]; d.entries[r.slot].removed {
			r.id = unmatchable
		}
	}
}

// remap follows a compaction. It may run while the cursor's user is in Next, so
// it changes nothing in order but the slots.
func (c *Cursor) remap(moved []slot) {
	old := c.places
	c.places = nil
	for s, place := range slices.Backward(old) {
		if place != absent {
			c.places = extend(c.places, int(moved[s])+1)
			c.places[moved[s]] = place
		}
	}
	for _, rows := range [][]row{c.order, c.newOrder} {
		for i := range rows {
			rows[i].slot = moved[rows[i].slot]
		}
	}
}
