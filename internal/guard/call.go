package guard

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// The states of a call.
const (
	waiting int32 = iota
	running
	runningOnProbation
	runningDetached // it goes on if its request, which is short of time, does not wait
	abandoned
	returnedLate
	finished
	skipped // as its guard has an overdue call, or the request was cancelled
)

// A call is one run of a task. Once it is running, either its goroutine marks
// it finished or the batch marks it abandoned, and whichever is first counts.
type call struct {
	state atomic.Int32
	guard *Guard
	task  Task
	err   error // written before the state becomes finished

	unawaited bool // its request will not wait for it
}

// claim returns the state that it has put c in, or waiting if another goroutine
// claimed c first.
func (c *call) claim(purpose Purpose, hurried bool) int32 {
	state, lock := running, c.guard.lock
	switch {
	case lock.overdue.Load() > 0 && (purpose.budgeted() || time.Now().UnixNano() >= lock.lateAt.Load()):
		state = skipped
	case Purpose(c.guard.onProbation.Load())&purpose != 0:
		state = runningOnProbation
	case hurried || c.unawaited:
		state = runningDetached
	}
	if !c.state.CompareAndSwap(waiting, state) {
		return waiting
	}
	return state
}

// invoke runs the task under its guard's lock. It leaves the outcome in c.err
// even if the task never returns normally.
func (c *call) invoke(ctx context.Context, p *Policy, state int32, timed bool) {
	g := c.guard
	g.lock.mu.Lock()
	defer g.lock.mu.Unlock()
	if state != runningDetached && c.state.Load() == abandoned {
		return // Its time ran out while another request's call held the lock.
	}
	if timed || p.Totals.Timed.Load() > 0 || g.timed.Load() {
		defer g.countCall(time.Now())
	}
	returned := false
	defer func() {
		if cause := recover(); !returned {
			if cause == nil {
				cause = "runtime.Goexit was called"
			}
			c.err = ErrPanic
			g.reportPanic(p, fmt.Sprint(cause), string(debug.Stack()))
		}
	}()
	if c.err = c.task.Run(ctx); c.err != nil {
		g.reportError(ctx, p, c.err)
	} else {
		g.noteSuccess()
	}
	returned = true
}
