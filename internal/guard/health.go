package guard

import (
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/protocol/about"
)

// A Record counts a guard's calls. Only one that fails or is timed writes to it.
type Record struct {
	Name         string // for the log
	Faults       Faults
	Calls, Nanos atomic.Uint64

	lastFault   atomic.Pointer[fault]
	slowest     atomic.Int64 // nanoseconds
	ended       atomic.Int64 // see Guard.Ended
	stackLogged atomic.Bool
}

type fault struct {
	cause string
	at    time.Time
}

func (g *Guard) noteFault(cause string) {
	g.lastFault.Store(&fault{cause, time.Now()})
	g.failing.Store(true)
}

func (g *Guard) noteDuration(took time.Duration) {
	if g.last.Store(int64(took)); took >= measurable {
		g.ended.Store(time.Now().UnixNano())
	}
	if int64(took) > g.slowest.Load() {
		g.slowest.Store(int64(took))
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
