package guard

import (
	"context"
	"sync/atomic"
	"time"
)

// Context returns the context for calls that must end by deadline.
func (p *Policy) Context(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	return context.WithDeadline(parent, p.callbackDeadline(deadline))
}

// callbackDeadline returns the deadline that a call is told. It is a little after
// the true one, so that a call which gives up by itself is still seen to be late.
func (p *Policy) callbackDeadline(deadline time.Time) time.Time {
	return deadline.Add(p.probationWait())
}

// A ReusedContext gives one request after another a context like that of
// Policy.Context. As long as no call asks for the deadline or the Done channel,
// it gives out the same one, and so allocates nothing and sets no timer.
type ReusedContext struct{ ctx *movingDeadline }

// A movingDeadline is a context whose deadline can be set again.
type movingDeadline struct {
	context.Context
	cancel   context.CancelFunc
	origin   time.Time
	deadline atomic.Int64 // as a duration after origin
	observed atomic.Bool  // a call could tell if the context were used again
}

func (c *movingDeadline) Deadline() (time.Time, bool) {
	c.observed.Store(true)
	return c.origin.Add(time.Duration(c.deadline.Load())), true
}

func (c *movingDeadline) Done() <-chan struct{} {
	c.observed.Store(true)
	return c.Context.Done()
}

// Begin returns the context for a request. The parent must always be the same.
func (r *ReusedContext) Begin(parent context.Context, p *Policy, deadline time.Time) context.Context {
	if r.ctx == nil {
		r.ctx = &movingDeadline{origin: deadline}
		r.ctx.Context, r.ctx.cancel = context.WithCancel(parent)
	}
	r.ctx.deadline.Store(int64(p.callbackDeadline(deadline).Sub(r.ctx.origin)))
	return r.ctx
}

// End ends the request. Its context is cancelled if a call is late, or has
// observed it.
func (r *ReusedContext) End(late bool) {
	if late || r.ctx.observed.Load() {
		r.ctx.cancel()
		r.ctx = nil
	}
}
