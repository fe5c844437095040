// Package poll reads a changing set of targets side by side, each under its own
// deadline, and keeps the latest outcome of each. It polls only while somebody
// asks for outcomes, and has no goroutine or timer otherwise.
package poll

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
)

// Options are the fields of pmda.Poller that have the same names. Zero values
// stand for the defaults.
type Options[R any] struct {
	Read                                   func(context.Context, Target) (R, error)
	Interval, Timeout, MaxAge, IdleTimeout time.Duration
	Concurrency                            int
	OnDemand                               bool
}

// Check reports options that cannot work.
func (o Options[R]) Check() error {
	switch {
	case o.Read == nil:
		return errors.New("no Read function")
	case min(o.Interval, o.Timeout, o.MaxAge, o.IdleTimeout) < 0 || o.Concurrency < 0:
		return errors.New("a negative Interval, Timeout, MaxAge, IdleTimeout or Concurrency")
	case o.MaxAge > 0 && o.MaxAge < o.withDefaults(0).Interval:
		return errors.New("a MaxAge below its Interval, which would leave gaps in the values")
	}
	return nil
}

func (o Options[R]) withDefaults(wait time.Duration) Options[R] {
	o.Timeout = cmp.Or(o.Timeout, 5*time.Second)
	o.Concurrency = cmp.Or(o.Concurrency, 64)
	if o.OnDemand {
		o.Interval = cmp.Or(o.Interval, 100*time.Millisecond)
		o.MaxAge = cmp.Or(o.MaxAge, o.Interval+wait)
	} else {
		o.Interval = cmp.Or(o.Interval, time.Second)
		o.MaxAge = cmp.Or(o.MaxAge, o.Interval+o.Timeout)
	}
	// This outlasts pmlogger's usual interval of a minute.
	o.IdleTimeout = cmp.Or(o.IdleTimeout, max(90*time.Second, 3*o.Interval))
	return o
}

// An Agent is what a Set needs from the agent that serves it.
type Agent struct {
	Log *ratelog.Log

	// LabelsChanged is called when SetTargets has changed a target's labels.
	LabelsChanged func()

	// Wait bounds how long Status waits for readings, and Stop for calls to end.
	Wait time.Duration

	// Manual is for tests. Nothing is then scheduled, cached, backed off or
	// expired: Status makes the first poll of a target, and PollNow the others.
	Manual bool
}

// A Set polls targets from Start until Stop. The zero Set is ready for
// SetTargets. Its methods may be called from any goroutine.
type Set[R any] struct {
	// mu guards the fields below and those of each target. It is never held while
	// the author's code or the log runs.
	mu      sync.Mutex
	opts    Options[R]
	starts  int    // calls of Start that lack their Stop
	agent   *Agent // nil while stopped
	targets []*target[R]

	lastAsked time.Time
	idleTimer *time.Timer // nil while nobody is asking

	healthy, failing lane[R]

	workers     int           // goroutines that are reading or closing
	workersDone chan struct{} // closed when workers falls to 0
}

// A Runner is a Set with its options, as a registry sees it. Start runs none of
// the author's code, and does not block.
type Runner interface {
	Start(Agent)
	Stop()
	PollNow()
}

type runner[R any] struct {
	*Set[R]
	opts Options[R]
}

func (r runner[R]) Start(agent Agent) { r.Set.Start(r.opts, agent) }

// Runner returns the Runner that starts s with opts.
func (s *Set[R]) Runner(opts Options[R]) Runner { return runner[R]{s, opts} }

// Start lets the next call of Status begin to poll. Several registries may each
// start one Set, which then logs to the latest.
func (s *Set[R]) Start(opts Options[R], agent Agent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starts++
	s.opts, s.agent = opts.withDefaults(agent.Wait), &agent
}

// Stop undoes one Start. The last ends all polls, forgets their outcomes, closes
// all connections, and waits briefly for calls of Read and Close to return.
func (s *Set[R]) Stop() {
	s.mu.Lock()
	if s.starts = max(0, s.starts-1); s.starts > 0 {
		s.mu.Unlock()
		return
	}
	agent := s.agent
	s.agent = nil
	stopTimer(&s.idleTimer)
	for _, t := range s.targets {
		s.halt(t)
		t.outcome = outcome[R]{failures: t.failures}
	}
	s.healthy.queue, s.failing.queue = nil, nil
	done := s.workersDone
	s.mu.Unlock()
	if agent != nil && done != nil {
		await(context.Background(), done, time.Now().Add(agent.Wait))
	}
}

// work runs f in a goroutine that Stop waits for. The caller holds mu.
func (s *Set[R]) work(f func()) {
	if s.workers++; s.workers == 1 {
		s.workersDone = make(chan struct{})
	}
	go func() {
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.workers--; s.workers == 0 {
				close(s.workersDone)
			}
		}()
		f()
	}()
}

// setTimer has f called with mu held after delay, unless *slot has been stopped
// or set again by then. The caller holds mu.
func (s *Set[R]) setTimer(slot **time.Timer, delay time.Duration, f func()) {
	stopTimer(slot)
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if *slot == timer {
			*slot = nil
			f()
		}
	})
	*slot = timer
}

func stopTimer(slot **time.Timer) {
	if *slot != nil {
		(*slot).Stop()
		*slot = nil
	}
}

// await returns when done is closed, ctx has ended or limit has passed.
func await(ctx context.Context, done <-chan struct{}, limit time.Time) {
	timer := time.NewTimer(time.Until(limit))
	defer timer.Stop()
	select {
	case <-done:
	case <-ctx.Done():
	case <-timer.C:
	}
}
