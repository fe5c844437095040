// Package totals turns the points that senders push into the values that clients
// are served. A run is one sender with one start time. A counter is the total over
// all runs, and a gauge is the latest point of each run that is still going.
//
// Nothing here is safe for concurrent use.
package totals

import (
	"math"
	"time"
)

// A Time is nanoseconds since 1970 by the hub's clock, which never goes back.
// Times by a sender's clock are plain numbers.
type Time int64

// Add returns t after d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Number is the set of types that values have.
type Number interface{ int64 | float64 }

// A counter shows each increase bit by bit. PCP stamps a value with the time of its
// fetch, so a client would see a sudden increase as a spike between rates of zero.
type counter[N Number] struct {
	total N
	ramp  ramp
}

// A ramp is the part of some increases that is yet to show.
type ramp struct {
	rate float64 // for each nanosecond
	end  Time
	next *ramp // for senders that push at other moments
}

const (
	maxRamps = 8
	// Ramps become one if their ends are within this fraction of their length.
	nearby = 32
	// justUnder keeps rounding from taking back any of what has been shown.
	justUnder = 1 - 1e-9
)

func (r *ramp) pending(now Time) float64 { return r.rate * float64(max(r.end-now, 0)) }

func (c *counter[N]) at(now Time) N {
	pending := 0.0
	for r := &c.ramp; r != nil; r = r.next {
		pending += r.pending(now)
	}
	if isInteger[N]() {
		pending = math.Ceil(pending)
	}
	return c.total - N(pending)
}

func isInteger[N Number]() bool { return N(1)/2 == 0 }

func (c *counter[N]) set(value N) { *c = counter[N]{total: value} }

// add spreads an increase over a time from now. A decrease shows at once.
func (c *counter[N]) add(increase N, a *Arrival, over time.Duration) {
	before := c.total
	if c.total += increase; c.total <= before || over <= 0 {
		return
	}
	now, end, r := a.Now, a.Now.Add(over), &c.ramp
	if a.Several {
		r = c.rampFor(now, end)
	}
	pending := r.pending(now) + float64(c.total-before)
	r.end = max(r.end, end)
	r.rate = pending * justUnder / float64(r.end-now)
}

// rampFor returns a ramp that is over or nearly so, or that ends at about that time.
func (c *counter[N]) rampFor(now, end Time) *ramp {
	distance := func(r *ramp) Time { return min(r.end-now, max(r.end-end, end-r.end)) }
	best, count := &c.ramp, 0
	for r := best; r != nil; r = r.next {
		if count++; distance(r) < distance(best) {
			best = r
		}
	}
	if distance(best) > (end-now)/nearby && count < maxRamps {
		best = &ramp{next: c.ramp.next}
		c.ramp.next = best
	}
	return best
}
