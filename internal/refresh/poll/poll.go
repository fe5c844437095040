// Package poll reads a changing set of targets side by side, each as a job of
// package refresh, and keeps their connections.
package poll

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/counted"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/refresh"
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
	case o.MaxAge > 0 && o.MaxAge < o.policy(Agent{}).Interval:
		return errors.New("a MaxAge below its Interval, which would leave gaps in the values")
	}
	return nil
}

func (o Options[R]) policy(agent Agent) refresh.Policy {
	p := refresh.Policy{
		OnDemand: o.OnDemand, Timeout: cmp.Or(o.Timeout, 5*time.Second), Wait: agent.Wait,
		Pool: refresh.NewPool(cmp.Or(o.Concurrency, 64), cmp.Or(o.Concurrency, math.MaxInt32)),
	}
	if o.OnDemand {
		p.Interval = cmp.Or(o.Interval, 100*time.Millisecond)
		p.MaxAge = cmp.Or(o.MaxAge, p.Interval+p.Wait)
	} else {
		p.Interval = cmp.Or(o.Interval, time.Second)
		p.MaxAge, p.DropWhenStalled = cmp.Or(o.MaxAge, p.Interval+p.Timeout), o.MaxAge == 0
	}
	if agent.Manual {
		return refresh.Policy{OnDemand: true, Timeout: p.Timeout, Wait: p.Wait, AlwaysWait: true, Pool: p.Pool}
	}
	// These outlast pmlogger's usual interval of a minute, and its longest of a day.
	p.IdleTimeout = cmp.Or(o.IdleTimeout, max(90*time.Second, 3*p.Interval))
	p.SlowIdleTimeout = cmp.Or(o.IdleTimeout, max(25*time.Hour, p.IdleTimeout))
	p.Backoff = refresh.Backoff{Shortest: 250 * time.Millisecond, Longest: max(p.Interval, 30*time.Second)}
	return p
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
	working counted.State // holds while Read runs or a connection is open, even for a target that has been removed

	// mu guards the fields below, and each target's labels. It is taken before the lock
	// of a job, and is never held while the author's code or the log runs.
	mu         sync.Mutex
	opts       Options[R]
	policy     refresh.Policy
	starts     int    // calls of Start that lack their Stop
	agent      *Agent // nil while stopped
	targets    []*target[R]
	lastAsked  time.Time
	lastNumber int // of a target that had no name
}

// A Runner is a Set as a registry sees it. Start runs none of
// the author's code, and does not block.
type Runner interface {
	Start(Agent)
	Stop()
	PollNow()
}

// Configure sets the options for the next Start.
func (s *Set[R]) Configure(opts Options[R]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts = opts
}

// Start lets the next call of Status begin to poll. Several registries may each
// start one Set, which then logs to the latest.
func (s *Set[R]) Start(agent Agent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agent = &agent
	if s.starts++; s.starts == 1 {
		s.policy = s.opts.policy(agent)
		s.resetJobs()
	}
}

func (s *Set[R]) resetJobs() {
	s.lastAsked = time.Time{}
	for _, t := range s.targets {
		t.job.Reset(s.policy)
	}
}

// Stop undoes one Start. The last ends all polls, forgets their outcomes, closes
// all connections, and waits briefly for calls of Read and Close to return.
func (s *Set[R]) Stop() {
	s.mu.Lock()
	if s.starts = max(0, s.starts-1); s.starts > 0 {
		s.mu.Unlock()
		return
	}
	s.agent = nil
	s.resetJobs()
	limit := time.Now().Add(s.policy.Wait)
	s.mu.Unlock()
	if work := s.working.Current(); work != nil {
		refresh.Await(context.Background(), work.Over, limit)
	}
}

// PollNow polls every target of a manual Set, and waits for the outcomes. It
// leaves out a target whose last Read is stuck.
func (s *Set[R]) PollNow() {
	s.mu.Lock()
	targets, limit := s.targets, time.Now().Add(s.policy.Wait)
	s.mu.Unlock()
	for _, t := range targets {
		t.job.AwaitReturn(limit)
	}
	for _, done := range s.startAll() {
		<-done
	}
}

func (s *Set[R]) startAll() (polls []<-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent == nil {
		return nil
	}
	for _, t := range s.targets {
		polls = append(polls, t.job.Start(0))
	}
	return polls
}
