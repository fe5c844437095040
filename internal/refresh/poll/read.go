package poll

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
)

const maxErrorLength = 1024

// A call is one call of Read, with its own copy of all that it needs.
type call[R any] struct {
	opts   Options[R]
	target Target
	conns  *conns
	log    *ratelog.Log
}

type result[R any] struct {
	reading R
	failed  bool
	message string // not yet scrubbed
	stack   []byte // of a panic
}

// begin starts a queued poll. The caller holds mu.
func (s *Set[R]) begin(t *target[R], a *attempt, l *lane[R]) {
	if t.conns == nil {
		t.conns = new(conns)
	}
	a.started = true
	l.running++
	c := call[R]{s.opts, t.Target, t.conns, s.agent.Log}
	s.work(func() { s.poll(t, a, l, c) })
}

func (s *Set[R]) poll(t *target[R], a *attempt, l *lane[R], c call[R]) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.WithValue(a.ctx, connsKey{}, c.conns), c.opts.Timeout)
	defer cancel()
	results := make(chan result[R], 1)
	go c.read(ctx, results)

	var r result[R]
	returned := false
	select {
	case r = <-results:
		returned = true
	case <-ctx.Done():
	}
	if !returned || r.failed && time.Since(began) >= c.opts.Timeout {
		r = result[R]{failed: true, message: fmt.Sprint("no answer within ", c.opts.Timeout)}
	}
	if r.message = t.secrets.Scrub(r.message); len(r.message) > maxErrorLength {
		r.message = strings.ToValidUTF8(r.message[:maxErrorLength], "") + "..."
	}

	s.mu.Lock()
	isNews := a.ctx.Err() == nil && s.record(t, a, r, time.Since(began))
	if returned {
		s.release(t, a)
	}
	l.running--
	s.dispatch()
	s.mu.Unlock()
	if isNews {
		c.report(r)
	}
	close(a.settled)

	if !returned {
		c.conns.close() // this interrupts a Read that ignores its context
		<-results
		s.mu.Lock()
		defer s.mu.Unlock()
		s.release(t, a)
	}
}

// read sends exactly one result, however Read ends.
func (c call[R]) read(ctx context.Context, results chan<- result[R]) {
	r := result[R]{failed: true, message: "Read ended its goroutine"}
	defer func() { results <- r }()
	defer func() {
		if cause := recover(); cause != nil {
			r.message, r.stack = fmt.Sprint("panic: ", cause), debug.Stack()
		}
		if r.failed {
			c.conns.close() // they may be broken, or hold half a reply
		}
	}()
	if ctx.Err() != nil {
		return
	}
	if reading, err := c.opts.Read(ctx, c.target); err != nil {
		r.message = err.Error()
	} else {
		r = result[R]{reading: reading}
	}
}

// record makes r the outcome of t, and reports whether it is worth logging. The
// caller holds mu.
func (s *Set[R]) record(t *target[R], a *attempt, r result[R], took time.Duration) (isNews bool) {
	now := time.Now()
	// A failure withdraws the last reading, whose counters would seem to stand still.
	t.reading, t.polled, t.duration = r.reading, true, took
	if r.failed {
		isNews = t.failuresRun == 0 || t.lastError != r.message
		t.failures++
		t.failuresRun++
		t.lastError, t.conns = r.message, nil
	} else {
		isNews = t.failuresRun > 0
		t.readAt, t.failuresRun = now, 0
	}
	t.due = s.nextDue(t, a, now)
	return isNews
}

// release lets t be polled again, now that Read has returned. The caller holds mu.
func (s *Set[R]) release(t *target[R], a *attempt) {
	t.attempt = nil
	switch {
	case t.removed:
	case s.idleTimer != nil:
		s.schedule(t)
	case s.agent != nil && !s.agent.Manual:
		s.disconnect(t) // polling stopped while this one ran
	}
	a.cancel()
	close(a.returned)
}

func (c call[R]) report(r result[R]) {
	subject, cause := slog.String("target", c.target.Name), slog.String("error", r.message)
	switch {
	case r.stack != nil:
		c.log.Print(slog.LevelError, "poll panicked", subject, cause, slog.String("stack", string(r.stack)))
	case r.failed:
		c.log.Print(slog.LevelWarn, "poll failed", subject, cause)
	default:
		c.log.Print(slog.LevelInfo, "target answers again", subject)
	}
}
