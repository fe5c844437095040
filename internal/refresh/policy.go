// Package refresh runs slow jobs in the background, such as the poll of a server or
// the scrape of an endpoint, so that requests from pmcd wait for them only as long as
// is useful and affordable.
//
// A [Job] runs by a [Policy], shares a [Pool] with others, and reports its [Health].
// All waits are within the agent's one budget, which is [guard.Budget].
package refresh

import (
	"errors"
	"math/rand/v2"
	"time"
)

// A Policy says when a job runs, and for how long its result is good.
type Policy struct {
	// Interval is the time between runs. They go on until nobody has asked for IdleTimeout.
	Interval time.Duration

	// OnDemand makes each run wait for a request. Interval is then how long a result
	// is reused, less a tenth, so that a client which samples at just that interval
	// never gets one twice.
	OnDemand bool

	Timeout     time.Duration // for one run, without its time in the queue; 0 is none
	MaxAge      time.Duration // of a result that is served, from the end of its run; 0 is any
	IdleTimeout time.Duration // 0 is never
	Backoff     Backoff       // after failures

	// SlowIdleTimeout is IdleTimeout while the job succeeds, but takes longer than Wait.
	// A request that found such a job idle would miss its result.
	SlowIdleTimeout time.Duration

	// DropWhenStalled withdraws a result before MaxAge if the next run is taking far longer
	// than the last. Its counters would seem to stand still.
	DropWhenStalled bool

	// Wait is how long requests wait for one run. They wait less, as [Pace] says,
	// unless AlwaysWait is set.
	Wait       time.Duration
	AlwaysWait bool

	Pool *Pool
}

// Health is how the runs of a job have gone.
type Health struct {
	Err     error // of the last run, so nil after a success
	LastErr error // of the last run that failed

	Runs, Failures uint64 // that have ended

	Ended        time.Time     // the last run; zero until there is one
	Took         time.Duration // by that run
	Succeeded    time.Time     // when the last success ended; zero until there is one
	FailingSince time.Time     // zero unless Err is set
}

func (h *Health) record(began, ended time.Time, err error) {
	h.Runs++
	h.Err, h.Ended, h.Took = err, ended, ended.Sub(began)
	if err == nil {
		h.Succeeded, h.FailingSince = ended, time.Time{}
		return
	}
	h.Failures++
	if h.LastErr = err; h.FailingSince.IsZero() {
		h.FailingSince = ended
	}
}

// nextDue returns when to run a job again. The run that has just ended was due at
// beat, which is zero unless it kept to the rhythm of those before it.
func (p *Policy) nextDue(h *Health, beat time.Time) time.Time {
	switch {
	case h.Err != nil:
		pause := jitter(p.Backoff.Pause(h.Ended.Sub(h.FailingSince)))
		if costly, ok := errors.AsType[*CostlyError](h.Err); ok {
			pause += costly.Pause
		}
		return h.Ended.Add(pause)
	case p.OnDemand:
		// A slow result would be stale on arrival, so it counts from its end.
		return h.Ended.Add(max(p.Interval-p.Interval/10-h.Took, p.Interval/2))
	case beat.IsZero():
		return h.Ended.Add(jitter(p.Interval))
	default:
		// Only the first pause is random. After that the rhythm is exact, so a client
		// that samples at a multiple of the interval gets results of equal age.
		return h.Ended.Add(p.Interval - h.Ended.Sub(beat)%p.Interval)
	}
}

// jitter shortens d by 5 to 30 percent. That spreads jobs out, and has each run
// shortly before the next request of the client that started them.
func jitter(d time.Duration) time.Duration { return d - d/20 - rand.N(d/4+1) }

// A CostlyError is a failure after which a job rests for Pause on top of its back-off.
type CostlyError struct {
	Err   error
	Pause time.Duration
}

func (e *CostlyError) Error() string { return e.Err.Error() }
func (e *CostlyError) Unwrap() error { return e.Err }

// A timeoutError is the outcome of a run that outlasted Policy.Timeout.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "no answer within " + time.Duration(e).String() }
