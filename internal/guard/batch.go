package guard

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// A Batch is the calls that one request needs, under one deadline.
//
// Fill it with Add, and ready it with Reset. Then either call Run; or call Inline,
// and if that takes too long call Spread from another goroutine; and lastly call Wait.
type Batch struct {
	request
	calls    []call
	reusable bool
	eventful atomic.Bool // see Uneventful
	budget   *Budget     // nil if only the deadline limits the wait
}

// A request is the part of a batch that each call's goroutine keeps a copy of.
type request struct {
	number          uint64 // counts the calls of Reset
	policy          *Policy
	purpose         Purpose
	began, deadline time.Time
	ctx             context.Context
	progress        chan struct{} // signalled when a call finishes
	timed           bool          // all calls are timed
	hurried         bool          // the budget is too low for calls to run in turn
}

// Reset readies b to make its calls, for the first time or again. They will be
// given ctx, which the caller should cancel if Wait reports that one was late.
// Once ctx has ended, no call starts and none is waited for.
func (b *Batch) Reset(ctx context.Context, p *Policy, purpose Purpose, began, deadline time.Time) {
	if b.progress == nil {
		b.progress = make(chan struct{}, 1)
	}
	if b.budget = budgetOf(ctx); !purpose.budgeted() {
		b.budget = nil
	}
	inUse := b.budget.isInUse()
	b.request, b.reusable = request{b.number + 1, p, purpose, began, deadline, ctx, b.progress, inUse || p.Totals.Timed.Load() > 0, false}, true
	b.hurried = inUse && time.Until(b.limit()) < p.SequentialLimit()
	if !b.Uneventful() {
		b.eventful.Store(false)
		for i := range b.calls {
			b.calls[i].state = atomic.Int32{} // No other goroutine can see the call yet.
		}
	}
}

// Uneventful reports, after Wait, whether Inline has made every call, and none has failed
// or been worth timing. That saves a pass over what may be thousands of calls.
func (b *Batch) Uneventful() bool { return !b.eventful.Load() }

// limit returns when to stop waiting for the calls.
func (b *Batch) limit() time.Time {
	if b.deadline.Sub(b.began) > b.policy.Timeout {
		return b.budget.limit(b.deadline, handlerGrace)
	}
	return b.budget.limit(b.deadline, sourceGrace)
}

// Took returns [Guard.Took] for the i'th call.
func (b *Batch) Took(i int) time.Duration { return b.calls[i].guard.Took() }

// Skip drops the i'th call, after Reset. Its outcome is [ErrLate].
func (b *Batch) Skip(i int) { b.start(&b.calls[i], skipped) }

// Replace gives the i'th call another task. If that is unawaited, it runs in the
// background, and its outcome is [ErrLate]. The batch must be cleared before its next use.
func (b *Batch) Replace(i int, task Task, unawaited bool) {
	b.calls[i].task, b.calls[i].unawaited = task, unawaited
	b.eventful.Store(true)
}

// Clear removes the calls, keeping their memory.
func (b *Batch) Clear() {
	b.calls = b.calls[:0]
	b.eventful.Store(true)
}

// Reusable reports, after Wait, whether no other goroutine can still touch b or
// its tasks.
func (b *Batch) Reusable() bool { return b.reusable }

// Add appends a call of task under g.
func (b *Batch) Add(g *Guard, task Task) { b.calls = append(b.calls, call{guard: g, task: task}) }

// Inline makes the calls that nobody has started, in order, on this goroutine.
func (b *Batch) Inline() {
	cancelled := b.ctx.Err() != nil
	for i := range b.calls {
		c := &b.calls[i]
		if state := c.nextState(&b.request); state != running || cancelled {
			b.start(c, state)
		} else if c.state.Load() == inline && !b.runInline(c) {
			b.eventful.Store(true)
		}
	}
}

func (b *Batch) runInline(c *call) (uneventful bool) {
	g := c.guard
	if g.lock.lock(); c.state.Load() != inline {
		g.lock.unlock() // Spread has taken it meanwhile.
		return false
	}
	timed := b.timed || g.Took() >= measurable
	return c.invoke(b.ctx, &b.request, timed) && !timed
}

// Spread starts the calls that have not been made, side by side.
func (b *Batch) Spread() {
	b.reusable = false
	b.eventful.Store(true)
	for i := range b.calls {
		c := &b.calls[i]
		if lock := c.guard.lock; lock.tryLock() {
			if c.madeIn == b.number {
				c.state.CompareAndSwap(inline, finished)
			}
			lock.unlock()
		}
		b.start(c, c.nextState(&b.request))
	}
}

// start gives c a state and a goroutine, unless it has them.
func (b *Batch) start(c *call, state int32) {
	if b.eventful.Store(true); b.ctx.Err() != nil {
		state = skipped
	}
	if c.state.CompareAndSwap(inline, state) && state != skipped {
		wakeMonitor()
		go b.run(c, state)
	}
}

func (r request) run(c *call, state int32) {
	defer r.finish(c, state)
	ctx, g := r.ctx, c.guard
	if state != running {
		// The call outlives its request, to show how long it takes, or for others to share.
		var cancel context.CancelFunc
		ctx, cancel = r.policy.Context(context.WithoutCancel(ctx), r.deadline)
		defer cancel()
	}
	g.lock.lock()
	// The time of a call may run out while another request's call holds the lock.
	made := c.madeIn == r.number
	if !made && (state == runningDetached || c.state.Load() != abandoned) {
		c.invoke(ctx, &r, true)
		return
	}
	if made && g.Took() < measurable {
		g.noteDuration(time.Since(r.began)) // Inline has not timed it, and it was slow.
	}
	g.lock.unlock()
}

// Run makes all the calls on other goroutines, and then does as Wait.
func (b *Batch) Run() (late bool) {
	done := make(chan struct{})
	wakeMonitor()
	go func() {
		defer close(done)
		b.Inline()
	}()
	limit := time.NewTimer(b.policy.SequentialLimit())
	defer limit.Stop()
	select {
	case <-done:
	case <-limit.C:
	case <-b.ctx.Done():
	}
	b.Spread()
	return b.Wait()
}

func (r *request) finish(c *call, state int32) {
	g := c.guard
	if state == runningOnProbation && time.Now().Before(r.deadline) {
		g.onProbation.And(^uint32(r.purpose))
		r.policy.Log.Print(slog.LevelInfo, "collector is on time again", g.subject(), r.elapsed())
	}
	if !c.state.CompareAndSwap(state, finished) {
		c.state.Store(returnedLate)
		g.lock.overdue.Add(-1)
		if state != runningOnProbation && !time.Now().Before(r.deadline) {
			g.noteDuration(time.Since(r.began))
			r.policy.Log.Print(slog.LevelWarn, "late collector returned", g.subject(), r.elapsed())
		}
		return
	}
	select {
	case r.progress <- struct{}{}:
	default:
	}
}

func (r *request) elapsed() slog.Attr {
	return slog.Duration("after", time.Since(r.began).Round(time.Millisecond))
}

// Wait returns when each call has finished or been given up on, and reports
// whether one was given up on that has the context of the request. Every call must
// have been started.
func (b *Batch) Wait() (late bool) {
	if b.Uneventful() {
		return false
	}
	var probationEnd time.Time
	for i := range b.calls {
		c := &b.calls[i]
		state := c.state.Load()
		if state == inline || state >= finished {
			continue
		}
		if probationEnd.IsZero() {
			probationEnd = time.Now().Add(b.policy.probationWait())
		}
		limit := b.limit()
		if c.unawaited {
			limit = b.began
		} else if state == runningOnProbation {
			limit = earlier(limit, probationEnd)
		}
		if b.await(c, limit) || !b.abandon(c, state) || state == runningOnProbation {
			continue
		}
		late = late || state == running
		if left := time.Until(b.deadline); left <= 0 {
			b.reportLate(c)
		} else if r := b.request; b.ctx.Err() == nil {
			// The budget ran out, so it remains to be seen whether the call is late.
			time.AfterFunc(left, func() {
				if c.state.Load() == abandoned {
					r.reportLate(c)
				}
			})
		}
	}
	return late
}

func (r *request) reportLate(c *call) {
	c.guard.reportLate(r.policy, r.purpose, r.elapsed(), lateStack{&r.policy.dump, c})
}

func (b *Batch) await(c *call, limit time.Time) (done bool) {
	defer budgetOf(b.ctx).noteWait(c.guard, time.Now())
	timer := time.NewTimer(time.Until(limit))
	defer timer.Stop()
	for c.state.Load() != finished {
		select {
		case <-b.progress:
		case <-timer.C:
			return false
		case <-b.ctx.Done():
			return false
		}
	}
	return true
}

// abandon gives up on c, unless it has just finished.
func (b *Batch) abandon(c *call, state int32) bool {
	if state != runningOnProbation {
		c.guard.lock.lateAt.Store(b.deadline.UnixNano())
	}
	overdue := &c.guard.lock.overdue
	overdue.Add(1) // This comes first, so that the count never falls below zero.
	if !c.state.CompareAndSwap(state, abandoned) {
		overdue.Add(-1)
		return false
	}
	b.reusable = false
	return true
}

// Err returns, after Wait, the outcome of the i'th call. Whatever its task
// writes may be read only if Running is false.
func (b *Batch) Err(i int) error {
	if state := b.calls[i].state.Load(); state != inline && state != finished {
		return ErrLate
	}
	return b.calls[i].err
}

// Running reports, after Wait, whether another goroutine may still be making the i'th call.
func (b *Batch) Running(i int) bool {
	state := b.calls[i].state.Load()
	return !b.reusable && state != inline && state != finished
}

// Do makes a single call and returns its outcome by the deadline. Whatever f
// writes may be read only if that is nil.
func (p *Policy) Do(ctx context.Context, g *Guard, purpose Purpose, deadline time.Time, f Func) error {
	ctx, cancel := p.Context(ctx, deadline)
	defer cancel()
	var b Batch
	b.Reset(ctx, p, purpose, time.Now(), deadline)
	b.Add(g, f)
	b.Spread()
	b.Wait()
	return b.Err(0)
}
