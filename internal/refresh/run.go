package refresh

import (
	"context"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard"
)

// A run is one call of Job.Run. The lock of the job guards its times.
type run struct {
	ctx    context.Context // ends on Reset
	cancel context.CancelFunc
	hurry  context.CancelFunc // makes it urgent, if it is still queued
	leave  func()             // frees its room in the pool

	beat    time.Time // when it was due, if it keeps to the rhythm of the runs before it
	began   time.Time // zero while it is queued
	awaited time.Time // from when requests count their wait; zero if none needs it

	settle   sync.Once
	announce func()        // closes settled, once
	settled  chan struct{} // closed when it has an outcome, or has been cancelled
	returned chan struct{} // closed when Run has returned too
}

// enqueue adds a run to a job that has none. The caller holds mu.
func (j *Job[T]) enqueue(urgent bool) *run {
	r, pool := &run{settled: make(chan struct{}), returned: make(chan struct{})}, j.policy.Pool
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.announce = sync.OnceFunc(func() { close(r.settled) })
	patience, hurry := context.WithCancel(r.ctx)
	if r.hurry = hurry; urgent {
		hurry()
	}
	j.run = r
	go func() {
		r.leave = pool.enter(r.ctx, patience)
		j.execute(r)
	}()
	return r
}

// begin returns the timeout of r, unless r was cancelled in the queue.
func (j *Job[T]) begin(r *run) (timeout time.Duration, ok bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	r.began = time.Now()
	return j.policy.Timeout, j.run == r
}

func (j *Job[T]) execute(r *run) {
	timeout, ok := j.begin(r)
	if !ok {
		r.leave()
		return
	}
	ctx, timedOut := r.ctx, error(timeoutError(timeout))
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var none, value T
	// The outcome is known at the timeout, even if Run never returns.
	stop := context.AfterFunc(ctx, func() {
		j.record(r, none, timedOut)
		r.announce()
	})
	guard.Protect(func() (err error) {
		if value, err = j.Run(ctx); err != nil && timeout > 0 && time.Since(r.began) >= timeout {
			return timedOut
		}
		return err
	}, func(err error) {
		if stop(); err != nil {
			value = none // The counters of an earlier result would seem to stand still.
		}
		j.record(r, value, err)
		j.finish(r)
	})
}

// record gives r its outcome. Only the first call counts.
func (j *Job[T]) record(r *run, value T, err error) {
	r.settle.Do(func() {
		r.leave()
		j.mu.Lock()
		before, cancelled := j.health, r.ctx.Err() != nil
		if !cancelled {
			j.value = value
			j.health.record(r.began, time.Now(), err)
			j.pace.Record(j.health.Took, j.policy.Wait, err != nil)
			j.due = j.policy.nextDue(&j.health, r.beat)
		}
		after := j.health
		j.mu.Unlock()
		if !cancelled && j.Report != nil {
			j.Report(before, after)
		}
	})
}

// finish lets the job run again, now that Run has returned.
func (j *Job[T]) finish(r *run) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.run = nil; !j.active {
		j.becomeIdle()
	} else {
		j.plan()
	}
	r.cancel()
	r.announce()
	close(r.returned)
}
