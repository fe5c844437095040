package poll

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/pcp"
)

// A Status is what is known of a target at one moment.
type Status[R any] struct {
	Name   string
	Labels pcp.Labels

	refresh.State[R]
}

// Status returns the status of each target, in the order of SetTargets, and
// keeps polling going. It waits briefly for polls that it had to start itself.
func (s *Set[R]) Status(ctx context.Context) []Status[R] {
	for _, poll := range s.ask(ctx) {
		poll.Wait(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent == nil {
		return nil
	}
	all := make([]Status[R], len(s.targets))
	for i, t := range s.targets {
		all[i] = Status[R]{t.Name, t.Labels, t.job.State()}
		all[i].Failures += t.earlierFailures
	}
	return all
}

// ask starts the polls that a request calls for, and returns those to wait for.
func (s *Set[R]) ask(ctx context.Context) (awaited []refresh.Pending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agent == nil {
		return nil
	}
	s.lastAsked = time.Now()
	onlyFirst := s.agent.Manual && !s.opts.OnDemand
	for _, t := range s.targets {
		if onlyFirst && !t.job.State().Ended.IsZero() {
			continue
		}
		if poll := t.job.Ask(ctx); poll.Done != nil {
			awaited = append(awaited, poll)
		}
	}
	return awaited
}
