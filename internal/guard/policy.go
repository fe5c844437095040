package guard

import (
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
)

// A Policy is what all the guards of an agent share.
type Policy struct {
	Timeout time.Duration // for a whole request
	Log     *ratelog.Log
	Totals  *Totals
	Scrub   func(string) string // takes credentials out of a callback's error

	dump dump
}

// ShortWait is a delay that a request can afford on top of its real work.
func (p *Policy) ShortWait() time.Duration { return p.Timeout / 8 }

// maxSequential is below the shortest timeout that pmcd can have. By the time
// that pmcd gives up, the log can therefore name the call that was slow.
const maxSequential = 500 * time.Millisecond

// SequentialLimit is how long calls run one after another, which is the cheap
// way, before the rest of them are started side by side.
func (p *Policy) SequentialLimit() time.Duration { return min(p.ShortWait(), maxSequential) }

// probationWait is how long a request waits for a call that is on probation.
func (p *Policy) probationWait() time.Duration { return p.Timeout / 32 }

// Faults counts the calls that went wrong.
type Faults struct{ Timeouts, Panics, Errors atomic.Uint64 }

// Totals sums the faults of all guards.
type Totals struct {
	Faults
	Timed atomic.Int32 // above 0 while all guards are to count and time calls, which costs two clock reads each
}

// HandlerDeadline returns the deadline of a handler that is not a registry. It
// is later than that of a callback, so that a registry which the handler wraps
// can still answer when its own time is up.
func (p *Policy) HandlerDeadline(began time.Time) time.Time {
	return began.Add(p.Timeout + p.ShortWait())
}
