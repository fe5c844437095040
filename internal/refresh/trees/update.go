package trees

import (
	"context"
	"errors"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/refresh"
)

// A call is the request on whose behalf a tree's job runs.
type call struct {
	Request
	ctx context.Context // that of the request, which the job may outlast
}

// update refreshes t for one request, and returns the outcome. If the agent's budget is
// low, a recent refresh stands in for a slow one, which goes on in the background.
func (s *Set) update(ctx context.Context, request Request, t *Tree) error {
	if !time.Now().Before(request.deadline()) {
		return t.lateness() // An outer tree took the time, so this one is not put on probation.
	}
	c, last := client.From(ctx), t.job.State()
	load, loaded := guard.LoadOf(ctx)
	costly := loaded && load.Costly(last.Took) && last.Current
	recent := costly && load.Recent(last.Ended, last.Took) && serves(last.Value, c)
	yields := costly && last.Value == c && !c.Identified() && load.Yields() && time.Since(last.Ended) < guard.Often
	fromOther := recent && last.Value != c
	if fromOther && load.Fresh(last.Ended, last.Took) {
		return nil
	}

	done := s.start(t, call{request, ctx})
	if done == nil || recent && (yields || !load.Affords(last.Took)) || fromOther && load.Scarce {
		return nil
	} else if yields {
		return guard.ErrLate
	}
	// The guard ends the job at the deadline, so only the budget needs a limit here.
	finished := refresh.Await(ctx, done, guard.TreeLimit(ctx, request.Began.Add(request.Policy.Timeout)))
	if !finished && ctx.Err() != nil {
		t.job.Reset(onDemand) // The agent is stopping.
	}
	switch now := t.job.State(); {
	case finished && (now.Err != nil || serves(now.Value, c)):
		return now.Err
	case recent:
		return nil
	default:
		return t.lateness()
	}
}

// serves reports whether a refresh that was made for one client may serve another.
func serves(madeFor, c *client.Client) bool { return madeFor == c || !madeFor.Identified() }

// lateness returns the error for a tree that has not had its time.
func (t *Tree) lateness() error {
	if last := t.job.State(); last.Ended.IsZero() || errors.Is(last.Err, answer.ErrIncomplete) {
		return answer.ErrIncomplete
	}
	return guard.ErrLate
}

// start starts the job of t unless it is running, and returns nil if t has been removed.
func (s *Set) start(t *Tree, c call) (done <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPrefix[t.Prefix] != t {
		return nil
	}
	t.next = c
	return t.job.Start(0)
}

// run is the job of t. Its context ends when t is removed.
func (s *Set) run(job context.Context, t *Tree) (*client.Client, error) {
	s.mu.Lock()
	c := t.next
	s.mu.Unlock()
	ctx := withValues{job, c.ctx}
	return client.From(ctx), c.Policy.Do(ctx, t.Guard, guard.Refresh, c.deadline(), func(ctx context.Context) error {
		if job.Err() != nil {
			return nil
		}
		return t.refresh(ctx)
	})
}

// withValues is a context that also has the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
