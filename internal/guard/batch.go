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
	terms
	calls    []call
	reusable bool
}

// terms is the part of a batch that each call's goroutine keeps a copy of.
type terms struct {
	policy          *Policy
	purpose         Purpose
	began, deadline time.Time
	ctx             context.Context
	progress        chan struct{} // signalled when a call finishes
}

// Reset readies b to make its calls, for the first time or again. They will be
// given ctx, which the caller should cancel if Wait reports that one was late.
func (b *Batch) Reset(ctx context.Context, p *Policy, purpose Purpose, began, deadline time.Time) {
	if b.progress == nil {
		b.progress = make(chan struct{}, 1)
	}
	b.terms, b.reusable = terms{p, purpose, began, deadline, ctx, b.progress}, true
	for i := range b.calls {
		b.calls[i].state = atomic.Int32{} // waiting; nobody else is looking yet
	}
}

// Clear removes the calls, keeping their memory.
func (b *Batch) Clear() { b.calls = b.calls[:0] }

// Len returns the number of calls.
func (b *Batch) Len() int { return len(b.calls) }

// Reusable reports, after Wait, whether no other goroutine can still touch b or
// its tasks.
func (b *Batch) Reusable() bool { return b.reusable }

// Add appends a call of task under g.
func (b *Batch) Add(g *Guard, task Task) { b.calls = append(b.calls, call{guard: g, task: task}) }

// Inline makes the calls that nobody has started, in order, on this goroutine.
func (b *Batch) Inline() {
	for i := range b.calls {
		switch c := &b.calls[i]; c.claim(b.purpose) {
		case running:
			b.run(b.ctx, c, running)
		case trying:
			b.start(c, trying)
		}
	}
}

// Spread starts the calls that nobody has started, side by side.
func (b *Batch) Spread() {
	b.reusable = false
	for i := range b.calls {
		c := &b.calls[i]
		if state := c.claim(b.purpose); state == running || state == trying {
			b.start(c, state)
		}
	}
}

// Run makes all the calls without risking this goroutine, and then does as Wait.
func (b *Batch) Run() (late bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.Inline()
	}()
	patience := time.NewTimer(b.policy.Patience())
	defer patience.Stop()
	select {
	case <-done:
	case <-patience.C:
	}
	b.Spread()
	return b.Wait()
}

func (b *Batch) start(c *call, state int32) {
	t := b.terms
	go func() {
		ctx := t.ctx
		if state == trying {
			// A trial outlives its request, to learn whether it would have been on time.
			var cancel context.CancelFunc
			ctx, cancel = t.policy.Context(context.WithoutCancel(ctx), t.deadline)
			defer cancel()
		}
		t.run(ctx, c, state)
	}()
}

func (t *terms) run(ctx context.Context, c *call, state int32) {
	defer t.finish(c, state)
	c.invoke(ctx, t.policy)
}

func (t *terms) finish(c *call, state int32) {
	g := c.guard
	if state == trying && time.Now().Before(t.deadline) {
		g.onTrial.And(^uint32(t.purpose))
		t.policy.Log.Print(slog.LevelInfo, "collector is on time again", g.subject(), t.elapsed())
	}
	if !c.state.CompareAndSwap(state, finished) {
		g.overdue.Add(-1)
		if state == running {
			t.policy.Log.Print(slog.LevelWarn, "late collector returned", g.subject(), t.elapsed())
		}
		return
	}
	select {
	case t.progress <- struct{}{}:
	default:
	}
}

func (t *terms) elapsed() slog.Attr {
	return slog.Duration("after", time.Since(t.began).Round(time.Millisecond))
}

// Wait returns when each call has finished or been given up on, and reports
// whether one missed the deadline. Every call must have been started.
func (b *Batch) Wait() (late bool) {
	var trialEnd time.Time
	for i := range b.calls {
		c := &b.calls[i]
		state := c.state.Load()
		if state >= finished {
			continue
		}
		if trialEnd.IsZero() {
			trialEnd = time.Now().Add(b.policy.trialWait())
		}
		limit := b.deadline
		if state == trying && trialEnd.Before(limit) {
			limit = trialEnd
		}
		if !b.await(c, limit) && b.abandon(c, state) && state == running {
			late = true
			b.blame(c.guard)
		}
	}
	return late
}

func (b *Batch) await(c *call, limit time.Time) (done bool) {
	timer := time.NewTimer(time.Until(limit))
	defer timer.Stop()
	for c.state.Load() != finished {
		select {
		case <-b.progress:
		case <-timer.C:
			return false
		}
	}
	return true
}

// abandon gives up on c, unless it has just finished.
func (b *Batch) abandon(c *call, state int32) bool {
	c.guard.overdue.Add(1) // first, so that the count never falls below zero
	if !c.state.CompareAndSwap(state, abandoned) {
		c.guard.overdue.Add(-1)
		return false
	}
	b.reusable = false
	return true
}

func (b *Batch) blame(g *Guard) {
	g.onTrial.Or(uint32(b.purpose))
	g.Faults.Timeouts.Add(1)
	b.policy.Totals.Timeouts.Add(1)
	b.policy.Log.Print(slog.LevelWarn, "collector is late; clients get \"try again\" until it returns", g.subject(), b.elapsed())
}

// Err returns, after Wait, the outcome of the i'th call. Whatever its task
// writes may be read only if Running is false.
func (b *Batch) Err(i int) error {
	if b.calls[i].state.Load() != finished {
		return ErrLate
	}
	return b.calls[i].err
}

// Running reports, after Wait, whether the i'th call was given up on.
func (b *Batch) Running(i int) bool { return b.calls[i].state.Load() == abandoned }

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
