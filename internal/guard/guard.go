// Package guard runs an agent author's code so that it cannot delay or break
// the reply to pmcd: it bounds the wait, contains panics, and keeps a stuck
// callback from being called again.
package guard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/pcp"
)

// ErrLate is the outcome of a call that missed its deadline, or that was not
// made because an earlier one is still running.
var ErrLate = fmt.Errorf("callback is late: %w", pcp.ErrAgain)

// ErrPanic is the outcome of a call that panicked or ended its goroutine.
var ErrPanic = errors.New("callback panicked")

// A Task is a piece of the author's code.
type Task interface {
	Run(context.Context) error
}

// Func is a function as a Task.
type Func func(context.Context) error

// Run calls f.
func (f Func) Run(ctx context.Context) error { return f(ctx) }

// A Purpose is the kind of request that a call serves. After a late call, the
// next ones for the same purpose are on trial: they run in the background and
// are hardly waited for, until one of them ends in time.
type Purpose uint32

// The purposes. A Store is never on trial, since it must not be reported as
// failed merely to save time.
const (
	Store Purpose = 0
	Fetch Purpose = 1 << iota
	Instances
	Labels
	Metadata
)

// A Policy is what all the guards of an agent share.
type Policy struct {
	Timeout time.Duration // for a whole request
	Log     *ratelog.Log
	Totals  *Totals
}

// Patience is how long calls run one after another, which is the cheap way,
// before the rest of them are started side by side.
func (p *Policy) Patience() time.Duration { return p.Timeout / 8 }

func (p *Policy) trialWait() time.Duration { return p.Timeout / 32 }

// Faults counts the calls that went wrong.
type Faults struct{ Timeouts, Panics, Errors atomic.Uint64 }

// Totals sums the faults of all guards.
type Totals struct {
	Faults
	Timed atomic.Bool // whether guards count and time calls, which costs two clock reads each
}

// A Guard stands for callbacks that must never overlap.
type Guard struct {
	turn    sync.Mutex
	overdue atomic.Int32  // calls that were given up on and have not returned
	onTrial atomic.Uint32 // a set of Purposes

	Name         string // for the log
	Faults       Faults
	Calls, Nanos atomic.Uint64
}

// Busy reports whether a call is running.
func (g *Guard) Busy() bool {
	if !g.turn.TryLock() {
		return true
	}
	g.turn.Unlock()
	return false
}

func (g *Guard) subject() slog.Attr { return slog.String("collector", g.Name) }

// The states of a call.
const (
	waiting int32 = iota
	running
	trying // running, on trial
	abandoned
	finished
	skipped // as its guard has an overdue call
)

// A call is one run of a task. Whoever moves it on from running has the last
// word: its goroutine, with the outcome, or the batch, by giving up on it.
type call struct {
	state atomic.Int32
	guard *Guard
	task  Task
	err   error
}

// claim returns the state that it has put c in, or waiting if c was taken.
func (c *call) claim(purpose Purpose) int32 {
	state := running
	if c.guard.overdue.Load() > 0 {
		state = skipped
	} else if Purpose(c.guard.onTrial.Load())&purpose != 0 {
		state = trying
	}
	if !c.state.CompareAndSwap(waiting, state) {
		return waiting
	}
	return state
}

// invoke runs the task in its turn. It leaves the outcome in c.err even if the
// task never returns normally.
func (c *call) invoke(ctx context.Context, p *Policy) {
	g := c.guard
	g.turn.Lock()
	defer g.turn.Unlock()
	if c.state.Load() == abandoned {
		return // it waited out its time behind another connection's call
	}
	if p.Totals.Timed.Load() {
		defer g.record(time.Now())
	}
	returned := false
	defer func() {
		if cause := recover(); !returned {
			if cause == nil {
				cause = "runtime.Goexit was called"
			}
			c.err = ErrPanic
			g.Faults.Panics.Add(1)
			p.Totals.Panics.Add(1)
			p.Log.Print(slog.LevelError, "collector panicked", g.subject(),
				slog.String("panic", fmt.Sprint(cause)), slog.String("stack", string(debug.Stack())))
		}
	}()
	if c.err = c.task.Run(ctx); c.err != nil {
		g.report(ctx, p, c.err)
	}
	returned = true
}

func (g *Guard) record(began time.Time) {
	g.Calls.Add(1)
	g.Nanos.Add(uint64(time.Since(began)))
}

// report logs a task's error, unless it is a bare code chosen for the client to
// see, or merely the echo of a cancellation that has been logged.
func (g *Guard) report(ctx context.Context, p *Policy, err error) {
	if _, bare := err.(pcp.Error); bare || errors.Is(err, ErrLate) || ctx.Err() != nil { //nolint:errorlint // a wrapped code has more to say
		return
	}
	g.Faults.Errors.Add(1)
	p.Totals.Errors.Add(1)
	p.Log.Warn("collector failed", g.subject(), err)
}
