package refresh

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard"
)

// A Job runs one piece of slow work, never twice at once, and keeps the latest
// result. It has no goroutine or timer while nobody asks for that.
//
// Set its fields, and call Reset with its policy. Its methods may then be called from
// any goroutine.
type Job[T any] struct {
	// Run does the work. Its context ends at the timeout and on Reset. What it returns
	// after that is dropped.
	Run func(context.Context) (T, error)

	// Report, if set, is told of each outcome before the requests that wait for it are.
	Report func(before, after Health)

	// OnIdle, if set, is called after the idle timeout or a Reset, once Run has
	// returned. It must not block, or call the job.
	OnIdle func()

	mu        sync.Mutex // guards the fields below
	policy    Policy
	value     T
	health    Health
	pace      Pace
	due       time.Time // of the next run
	run       *run      // from when it is queued until Run has returned
	active    bool      // false while the job is idle
	lastAsked time.Time
	timer     *time.Timer // calls plan; nil while the job is idle
}

// A State is what is known of a job at one moment.
type State[T any] struct {
	Health
	Value   T    // the zero T unless Current
	Current bool // the last run succeeded, and is young enough to serve
}

// Reset cancels any run, makes the job idle, and forgets all but its counts of runs
// and failures. The job follows p if it is used again.
func (j *Job[T]) Reset(p Policy) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if r := j.run; r != nil {
		if r.cancel(); r.began.IsZero() {
			r.announce()
			close(r.returned)
			j.run = nil
		}
	}
	var none T
	j.policy, j.value, j.due = p, none, time.Time{}
	j.health = Health{Runs: j.health.Runs, Failures: j.health.Failures}
	j.pace.Record(0, 0, false)
	j.becomeIdle()
}

// State returns the job's state, and starts nothing.
func (j *Job[T]) State() State[T] {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := State[T]{Health: j.health}
	expired := j.policy.MaxAge > 0 && time.Since(s.Ended) > j.policy.MaxAge
	stalled := j.policy.DropWhenStalled && j.run != nil && j.run.began.After(s.Ended) && time.Since(j.run.began) > j.policy.Interval+2*s.Took
	if !s.Ended.IsZero() && s.Err == nil && !expired && !stalled {
		s.Value, s.Current = j.value, true
	}
	return s
}

// Get serves the request of ctx: it asks, waits, and returns the state.
func (j *Job[T]) Get(ctx context.Context) State[T] {
	j.Ask(ctx).Wait(ctx)
	return j.State()
}

// A Pending is a run that a request may wait for. The zero Pending is none.
type Pending struct {
	Done  <-chan struct{} // closed when the run has an outcome
	Limit time.Time       // when to give up
}

// Wait waits for the run, until its limit or the end of ctx.
func (p Pending) Wait(ctx context.Context) { Await(ctx, p.Done, p.Limit) }

// Ask tells the job of a request, which starts a run if the policy calls for one.
// It does not block, so that a request can ask many jobs and then wait for each.
func (j *Job[T]) Ask(ctx context.Context) Pending {
	j.mu.Lock()
	defer j.mu.Unlock()
	now, p := time.Now(), &j.policy
	wasIdle, due, healthy := !j.active, !now.Before(j.due), j.health.Err == nil
	needed := p.OnDemand && due || !p.OnDemand && wasIdle && (due || healthy)
	if j.active, j.lastAsked = true, now; wasIdle {
		defer j.plan()
	}
	switch r := j.run; {
	case r == nil && needed:
		j.enqueue(healthy).awaited = now
	case r != nil && needed && r.awaited.IsZero():
		if r.awaited = r.began; r.began.IsZero() {
			r.awaited = now
		}
		if healthy {
			r.hurry()
		}
	}
	r := j.run
	if r == nil || r.awaited.IsZero() {
		return Pending{}
	}
	if p.AlwaysWait {
		return Pending{r.settled, r.awaited.Add(min(p.Wait, guard.WaitLimit(ctx).Sub(r.awaited)))}
	}
	return Pending{r.settled, j.pace.Limit(ctx, r.awaited, p.Wait)}
}

// Start starts a run that no request waits for yet, unless one is under way, or the
// last ended within age. With a positive age it also heeds the back-off. It returns
// a channel that is closed when the run has an outcome, or nil if there is no run.
func (j *Job[T]) Start(age time.Duration) <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := time.Now()
	backingOff := age > 0 && j.health.Err != nil && now.Before(j.due)
	if j.run == nil && now.Sub(j.health.Ended) >= age && !backingOff {
		j.active, j.lastAsked = true, now
		j.enqueue(false)
		j.plan()
	}
	if j.run == nil {
		return nil
	}
	return j.run.settled
}

// AwaitReturn waits until the call of Run that is under way has returned, or until limit.
func (j *Job[T]) AwaitReturn(limit time.Time) {
	j.mu.Lock()
	r := j.run
	j.mu.Unlock()
	if r != nil {
		Await(context.Background(), r.returned, limit)
	}
}

func (j *Job[T]) wake() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.plan()
}

// The caller of each method below holds mu.

// plan starts a run if one is due by the clock, or makes the job idle if it is time for
// that, and sets the timer for whichever comes next. It may be called at any time.
func (j *Job[T]) plan() {
	p, healthy := &j.policy, j.health.Err == nil
	if !j.active || p.OnDemand && p.IdleTimeout == 0 {
		return
	}
	limit := cmp.Or(p.IdleTimeout, math.MaxInt64)
	if !p.OnDemand && healthy && j.health.Took > p.Wait {
		limit = max(limit, p.SlowIdleTimeout)
	}
	next := limit - time.Since(j.lastAsked)
	switch untilDue := time.Until(j.due); {
	case next <= 0:
		j.becomeIdle()
		return
	case p.OnDemand || j.run != nil:
	case untilDue > 0:
		next = min(next, untilDue)
	default:
		if r := j.enqueue(healthy); healthy {
			r.beat = j.due
		}
	}
	if j.timer == nil {
		j.timer = time.AfterFunc(next, j.wake)
	} else {
		j.timer.Reset(next)
	}
}

func (j *Job[T]) becomeIdle() {
	if j.active = false; j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
	if j.run == nil && j.OnIdle != nil {
		j.OnIdle()
	}
}
