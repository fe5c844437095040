package guard

import (
	"context"
	"sync/atomic"
	"time"
)

// The states of a call.
const (
	inline int32 = iota // Inline makes it, or has made it
	running
	runningOnProbation
	runningDetached // it goes on if its request, which is short of time, does not wait
	abandoned
	returnedLate
	finished
	skipped // as its guard has an overdue call, or the request was cancelled
)

// A call is one run of a task. Inline makes most calls under their lock and no more,
// as each atomic operation costs as much as a quick task.
//
// Any other call has a goroutine, which makes it unless Inline has. Either that goroutine
// marks it finished or the batch marks it abandoned, and whichever is first counts.
type call struct {
	state     atomic.Int32
	unawaited bool // its request will not wait for it
	guard     *Guard
	madeIn    uint64 // the batch's run in which it was last made; guarded by the guard's lock, as is err
	task      Task
	err       error
}

// nextState returns how c is to be run.
func (c *call) nextState(r *request) int32 {
	switch lock := c.guard.lock; {
	case lock.overdue.Load() > 0 && (r.purpose.budgeted() || time.Now().UnixNano() >= lock.lateAt.Load()):
		return skipped
	case Purpose(c.guard.onProbation.Load())&r.purpose != 0:
		return runningOnProbation
	case r.hurried || c.unawaited:
		return runningDetached
	}
	return running
}

// invoke runs the task under its guard's lock, which the caller has taken, and releases
// that. It leaves the outcome in c.err even if the task never returns normally.
func (c *call) invoke(ctx context.Context, r *request, timed bool) (ok bool) {
	g, p, returned := c.guard, r.policy, false
	var began time.Time
	if timed {
		began = time.Now()
	}
	defer func() {
		if !returned {
			c.err = ErrPanic
			g.reportPanic(p, newPanicError(recover()))
		}
		if timed {
			g.countCall(began)
		}
		g.lock.unlock()
	}()
	c.madeIn = r.number
	if c.err = c.task.Run(ctx); c.err != nil {
		g.reportError(ctx, p, c.err)
	} else if g.failing.Load() {
		g.failing.Store(false)
	}
	returned = true
	return c.err == nil
}
