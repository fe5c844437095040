package poll

import (
	"context"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// A Status is what is known of a target at one moment.
type Status[R any] struct {
	Name   string
	Labels pcp.Labels

	Reading R
	Current bool // Reading is from the last poll, and young enough to serve
	Failing bool // the last poll failed

	Polled   bool          // some poll has ended
	Duration time.Duration // of the last one

	Answered bool          // some poll has succeeded
	Age      time.Duration // since the last that did

	Failures  uint64
	LastError string
}

// Status returns the status of each target, in the order of SetTargets, and
// keeps polling going. It waits briefly for polls that it had to start itself.
func (s *Set[R]) Status(ctx context.Context) []Status[R] {
	if awaited := s.ask(); len(awaited) > 0 {
		deadline, hasDeadline := ctx.Deadline()
		// Half of the request's time is left for the rest of its work.
		halfway := time.Now().Add(time.Until(deadline) / 2)
		for _, a := range awaited {
			limit := a.awaitUntil
			if hasDeadline && halfway.Before(limit) {
				limit = halfway
			}
			await(ctx, a.settled, limit)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent == nil {
		return nil
	}
	now, all := time.Now(), make([]Status[R], len(s.targets))
	for i, t := range s.targets {
		status := &all[i]
		*status = Status[R]{
			Name: t.Name, Labels: t.Labels, Failing: t.failuresRun > 0, Polled: t.polled, Duration: t.duration,
			Answered: !t.readAt.IsZero(), Age: now.Sub(t.readAt), Failures: t.failures, LastError: t.lastError,
		}
		if status.Answered && !status.Failing && (status.Age <= s.opts.MaxAge || s.agent.Manual) {
			status.Reading, status.Current = t.reading, true
		}
	}
	return all
}

// ask starts the polls that a request calls for, and returns those to wait for.
func (s *Set[R]) ask() (awaited []*attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent == nil {
		return nil
	}
	now, manual := time.Now(), s.agent.Manual
	wasIdle := !manual && s.markAsked(now)
	for _, t := range s.targets {
		switch {
		case t.attempt != nil:
		case s.needsPoll(t, wasIdle, now):
			// A target that was too slow last time would only delay the request.
			if a := s.enqueue(t); t.duration <= s.agent.Wait || manual {
				a.awaitUntil = now.Add(s.agent.Wait)
			}
		case wasIdle:
			s.schedule(t)
		}
		if a := t.attempt; a != nil && a.awaitUntil.After(now) {
			awaited = append(awaited, a)
		}
	}
	s.dispatch()
	return awaited
}

// needsPoll reports whether a request should start a poll of t. The caller holds mu.
func (s *Set[R]) needsPoll(t *target[R], wasIdle bool, now time.Time) bool {
	switch due := !now.Before(t.due); {
	case s.agent.Manual:
		return !t.polled || s.opts.OnDemand
	case s.opts.OnDemand:
		return due
	default:
		return wasIdle && (due || t.failuresRun == 0)
	}
}

// PollNow polls every target of a manual Set, and waits for the outcomes. It
// leaves out a target whose last Read is stuck.
func (s *Set[R]) PollNow() {
	earlier, wait := s.attempts(false)
	limit := time.Now().Add(wait)
	for _, a := range earlier {
		await(context.Background(), a.returned, limit)
	}
	latest, _ := s.attempts(true)
	for _, a := range latest {
		<-a.settled
	}
}

// attempts returns the polls under way, after starting one for each target that
// has none if start is set. It also returns Agent.Wait.
func (s *Set[R]) attempts(start bool) (all []*attempt, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent == nil {
		return nil, 0
	}
	for _, t := range s.targets {
		if start && t.attempt == nil {
			s.enqueue(t)
		}
		if t.attempt != nil {
			all = append(all, t.attempt)
		}
	}
	s.dispatch()
	return all, s.agent.Wait
}
