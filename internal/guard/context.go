package guard

import (
	"context"
	"sync/atomic"
	"time"
)

// Context returns the context for calls that must end by deadline.
func (p *Policy) Context(parent context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	return context.WithDeadline(parent, p.stated(deadline))
}

// stated returns the deadline that a call is told. It is a little after the
// true one, so that a call which gives up by itself is still known to be late.
func (p *Policy) stated(deadline time.Time) time.Time { return deadline.Add(p.trialWait()) }

// A Lease hands out contexts like those of Policy.Context, one request at a
// time, without allocating as long as no call pays them any attention.
type Lease struct{ ctx *leased }

type leased struct {
	context.Context
	cancel   context.CancelFunc
	born     time.Time
	deadline atomic.Int64 // since born
	observed atomic.Bool
}

func (c *leased) Deadline() (time.Time, bool) {
	c.observed.Store(true)
	return c.born.Add(time.Duration(c.deadline.Load())), true
}

func (c *leased) Done() <-chan struct{} {
	c.observed.Store(true)
	return c.Context.Done()
}

// Begin returns the context for a request. The parent must always be the same.
func (l *Lease) Begin(parent context.Context, p *Policy, deadline time.Time) context.Context {
	if l.ctx == nil {
		l.ctx = &leased{born: deadline}
		l.ctx.Context, l.ctx.cancel = context.WithCancel(parent)
	}
	l.ctx.deadline.Store(int64(p.stated(deadline).Sub(l.ctx.born)))
	return l.ctx
}

// End ends the request's context, if a call is late or could tell.
func (l *Lease) End(late bool) {
	if late || l.ctx.observed.Load() {
		l.ctx.cancel()
		l.ctx = nil
	}
}
