package openmetrics

import (
	"context"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/pcp"
)

const (
	// All of pmcd's clients wait with a request. So it waits only for the start of a
	// scrape after a source has failed slowly or outlasted a request, and less if that recurs.
	waitAfterSetback  = 250 * time.Millisecond
	waitAfterSetbacks = 25 * time.Millisecond
	// A request gives up this long before its deadline, so that the library still takes its error.
	deadlineMargin = 100 * time.Millisecond
)

// refresh succeeds once the source has values that are young enough to serve.
// The status has the cause of any failure.
func (s *source) refresh(ctx context.Context, _ *pmda.Registry) error {
	young := s.readAhead(ctx)

	s.mu.Lock()
	// A scrape that was started ahead of some client is waited for only once it has its document.
	served := s.err == nil && (young || time.Now().Before(s.freshUntil)) && (s.running == nil || !s.running.arrived)
	if served {
		s.fetchDone = trees.FetchOf(ctx).Done
	} else {
		s.scrapeIfStale()
	}
	s.describeCarried()
	running, failed, setbacks, began := s.running, s.err != nil, s.setbacks, s.began
	first := s.status.text == statusUnknown
	s.mu.Unlock()
	if served || running == nil && !failed {
		return nil
	} else if running == nil {
		return pcp.ErrAgain
	}

	deadline, _ := ctx.Deadline()
	switch setbacks {
	case 0:
		deadline = deadline.Add(-deadlineMargin)
		running.await()
	case 1:
		deadline = began.Add(waitAfterSetback)
	default:
		deadline = began.Add(waitAfterSetbacks)
	}
	if first && setbacks == 0 && !waitFor(ctx, running.done, s.agent.earlyDeadline(ctx)) && !s.hasRun(running, s.agent.Agent.Timeout/2) {
		return answer.ErrIncomplete // It has not had its chance, so a walk would lack its names.
	}
	waitFor(ctx, running.done, deadline)
	return s.outcome(running)
}

// waitFor reports whether done is closed by the deadline.
func waitFor(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// earlyDeadline is when to say that a walk would be incomplete. Even on a busy
// host that must come in time, as a source that is merely late is left out.
func (a *agent) earlyDeadline(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	return deadline.Add(-a.Agent.Timeout / 4)
}

// hasRun reports whether the turn of a scrape came at least d ago.
func (s *source) hasRun(this *attempt, d time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !this.started.IsZero() && time.Since(this.started) >= d
}

// outcome returns the result of a wait for a scrape, which may not have ended.
func (s *source) outcome(this *attempt) error {
	outlasted := s.hasRun(this, s.agent.fairWait())
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.running != this && this.err == nil:
		return nil
	case s.running == this && outlasted:
		s.setbacks = max(s.setbacks, 1)
	}
	return pcp.ErrAgain
}

// fairWait is how long a scrape must have run before a request that gives up on it blames the source.
func (a *agent) fairWait() time.Duration { return a.Agent.Timeout * 5 / 6 }
