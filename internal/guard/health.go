package guard

import (
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/protocol/about"
)

// A history is what a guard keeps for pmdactl status. Only a call that fails or is timed writes to it.
type history struct {
	lastFault atomic.Pointer[fault]
	failing   atomic.Bool

	// timed is set for good once a call has had to be waited for, beside which reading the clock is cheap.
	timed         atomic.Bool
	last, slowest atomic.Int64 // nanoseconds
	ended         atomic.Int64 // the last, in Unix nanoseconds
}

type fault struct {
	cause string
	at    time.Time
}

func (h *history) noteFault(cause string) {
	h.lastFault.Store(&fault{cause, time.Now()})
	h.failing.Store(true)
}

func (h *history) noteSuccess() {
	if h.failing.Load() {
		h.failing.Store(false)
	}
}

func (h *history) noteDuration(took time.Duration) {
	if h.last.Store(int64(took)); took >= time.Millisecond {
		h.ended.Store(time.Now().UnixNano())
	}
	if int64(took) > h.slowest.Load() {
		h.slowest.Store(int64(took))
	}
}

// Health returns the record of the guard's calls.
func (g *Guard) Health() about.Collector {
	c := about.Collector{
		Name: g.Name, Errors: g.Faults.Errors.Load(), Panics: g.Faults.Panics.Load(), Timeouts: g.Faults.Timeouts.Load(),
		Failing: g.failing.Load(), Stuck: g.lock.overdue.Load() > 0,
		LastSeconds: time.Duration(g.last.Load()).Seconds(), SlowestSeconds: time.Duration(g.slowest.Load()).Seconds(),
	}
	if f := g.lastFault.Load(); f != nil {
		c.LastError, c.LastErrorAt = f.cause, f.at
	}
	return c
}
