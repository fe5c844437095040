package poll

import (
	"context"
	"math/rand/v2"
	"time"
)

// maxBackOff is the longest pause between polls of a failing target, unless the
// interval is longer.
const maxBackOff = 30 * time.Second

// An attempt is one poll of one target. Set.mu guards started.
type attempt struct {
	ctx        context.Context // ends when the target is removed or the Set is stopped
	cancel     context.CancelFunc
	regular    bool      // it keeps to the rhythm of the polls before it
	awaitUntil time.Time // until when Status waits for it
	started    bool

	settled  chan struct{} // closed when it has an outcome, or has been halted
	returned chan struct{} // closed when Read has returned too
}

// A lane holds the polls of either the healthy or the failing targets.
type lane[R any] struct {
	queue   []queued[R]
	running int // polls that have not settled
}

type queued[R any] struct {
	target  *target[R]
	attempt *attempt
}

// The caller of each method in this file holds mu.

// markAsked records a call of Status, and reports whether it found polling stopped.
func (s *Set[R]) markAsked(now time.Time) (wasIdle bool) {
	s.lastAsked, wasIdle = now, s.idleTimer == nil
	if wasIdle {
		s.setTimer(&s.idleTimer, s.opts.IdleTimeout, s.stopIfIdle)
	}
	return wasIdle
}

func (s *Set[R]) stopIfIdle() {
	if left := s.opts.IdleTimeout - time.Since(s.lastAsked); left > 0 {
		s.setTimer(&s.idleTimer, left, s.stopIfIdle)
		return
	}
	for _, t := range s.targets {
		stopTimer(&t.timer)
		if t.attempt == nil {
			s.disconnect(t) // the server might drop it, which would fail the next poll
		}
	}
}

// schedule arranges t's next poll, if polls are being made in the background.
func (s *Set[R]) schedule(t *target[R]) {
	if s.idleTimer != nil && !s.opts.OnDemand {
		s.setTimer(&t.timer, time.Until(t.due), func() {
			s.enqueue(t).regular = t.polled && t.failuresRun == 0
			s.dispatch()
		})
	}
}

// nextDue returns when to poll t after a, which has just set t's outcome.
func (s *Set[R]) nextDue(t *target[R], a *attempt, now time.Time) time.Time {
	interval := s.opts.Interval
	switch {
	case t.failuresRun > 0:
		limit := max(interval, maxBackOff)
		for i := 1; i < t.failuresRun && interval < limit; i++ {
			interval *= 2
		}
		return now.Add(jitter(min(interval, limit)))
	case s.opts.OnDemand:
		return now.Add(interval)
	case !a.regular:
		return now.Add(jitter(interval))
	default:
		// Only the first pause is random. After that the rhythm is exact, so a client
		// that samples at a multiple of the interval gets readings of equal age.
		return now.Add(interval - now.Sub(t.due)%interval)
	}
}

// jitter shortens d by 5 to 30 percent. That spreads the targets out, and has
// each read shortly before the next fetch of the client that started the polls.
func jitter(d time.Duration) time.Duration { return d - d/20 - rand.N(d/4+1) }

// enqueue adds a poll of t, which must have none, for dispatch to start.
func (s *Set[R]) enqueue(t *target[R]) *attempt {
	stopTimer(&t.timer)
	a := &attempt{settled: make(chan struct{}), returned: make(chan struct{})}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	l := &s.healthy
	if t.failuresRun > 0 {
		l = &s.failing
	}
	t.attempt, l.queue = a, append(l.queue, queued[R]{t, a})
	return a
}

// dispatch starts as many polls as the limit allows. Failing targets, which may
// each take the whole timeout, get at most half of it.
func (s *Set[R]) dispatch() {
	for s.healthy.running+s.failing.running < s.opts.Concurrency {
		l := &s.healthy
		if len(s.failing.queue) > 0 && s.failing.running < max(1, s.opts.Concurrency/2) {
			l = &s.failing
		}
		if len(l.queue) == 0 {
			return
		}
		next := l.queue[0]
		l.queue[0], l.queue = queued[R]{}, l.queue[1:]
		if next.attempt.ctx.Err() == nil {
			s.begin(next.target, next.attempt, l)
		}
	}
}
