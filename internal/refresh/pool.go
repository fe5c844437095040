package refresh

import (
	"context"
	"sync"
	"time"
)

// activeFor is how long a run counts as active. One that lasts longer is
// waiting for something, and costs no processor.
const activeFor = 50 * time.Millisecond

// A Pool shares a limited number of runs among jobs. Runs that no client needs now,
// and those of failing jobs, get at most half of each limit. It is safe for
// concurrent use. A nil Pool has no limits.
type Pool struct{ running, active, runningHalf, activeHalf semaphore }

// NewPool returns a pool that allows limit runs at once, until their deadlines. Of those,
// at most active are in their first 50 ms. So jobs that hang together hold up the others only briefly.
func NewPool(active, limit int) *Pool {
	return &Pool{make(semaphore, limit), make(semaphore, active), make(semaphore, max(1, limit/2)), make(semaphore, max(1, active/2))}
}

// enter waits for room, or for ctx to end, and returns the function that frees the room. Until
// patience ends, which it must with ctx, the run keeps to the halves.
func (p *Pool) enter(ctx, patience context.Context) (leave func()) {
	if p == nil {
		return func() {}
	}
	runningHalf, activeHalf := p.runningHalf.take(patience), p.activeHalf.take(patience)
	running, active := p.running.take(ctx), p.active.take(ctx)
	deactivate := func() {
		active()
		activeHalf()
	}
	timer := time.AfterFunc(activeFor, deactivate)
	return func() {
		timer.Stop()
		deactivate()
		running()
		runningHalf()
	}
}

type semaphore chan struct{}

// take waits for a place, unless ctx ends first. Only the first call of release counts.
func (s semaphore) take(ctx context.Context) (release func()) {
	if ctx.Err() == nil {
		select {
		case s <- struct{}{}:
			return sync.OnceFunc(func() { <-s })
		case <-ctx.Done():
		}
	}
	return func() {}
}
