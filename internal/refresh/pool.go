package refresh

import (
	"sync"
	"time"
)

// activeFor is how long a run counts against Pool.Active. One that lasts longer is
// waiting for something, and costs no processor.
const activeFor = 50 * time.Millisecond

// A Pool shares a limited number of runs among jobs. Runs that no client needs now,
// and those of failing jobs, get at most half of each limit. It is safe for
// concurrent use. A nil Pool has no limits.
type Pool struct {
	// Active is the most runs that are in their first 50 ms. So jobs that hang
	// together hold up the others only briefly.
	Active int
	// Limit is the most runs at once, until their deadlines.
	Limit int

	mu           sync.Mutex // guards the fields below, and those of each place
	urgent, rest lane
}

type lane struct {
	queue           []*place
	active, running int
}

// A place is one run's place in the queue, and then among the runs.
type place struct {
	start  func()
	urgent bool
	lane   *lane       // nil until it starts, and after it has left
	timer  *time.Timer // nil unless it is active
	taken  bool        // it has started, or will not
}

// add calls p.start on a new goroutine when there is room. It may be called again
// to make p urgent.
func (pool *Pool) add(p *place, urgent bool) {
	if pool == nil {
		if !p.taken {
			p.taken = true
			go p.start()
		}
		return
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	switch {
	case p.taken || p.urgent:
	case urgent:
		p.urgent, pool.urgent.queue = true, append(pool.urgent.queue, p)
	default:
		pool.rest.queue = append(pool.rest.queue, p)
	}
	pool.dispatch()
}

// remove frees the room that p has, or takes it out of the queue.
func (pool *Pool) remove(p *place) {
	if pool == nil {
		return
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if p.taken = true; p.lane != nil {
		p.deactivate()
		p.lane.running--
		p.lane = nil
		pool.dispatch()
	}
}

func (p *place) deactivate() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
		p.lane.active--
	}
}

func (pool *Pool) dispatch() {
	urgent, rest := &pool.urgent, &pool.rest
	for urgent.active+rest.active < pool.Active && urgent.running+rest.running < pool.Limit {
		l := urgent
		if len(rest.queue) > 0 && rest.active < max(1, pool.Active/2) && rest.running < max(1, pool.Limit/2) {
			l = rest
		}
		if len(l.queue) == 0 {
			return
		}
		p := l.queue[0]
		l.queue[0], l.queue = nil, l.queue[1:]
		if !p.taken {
			pool.begin(p, l)
		}
	}
}

func (pool *Pool) begin(p *place, l *lane) {
	p.taken, p.lane = true, l
	l.active++
	l.running++
	p.timer = time.AfterFunc(activeFor, func() {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		p.deactivate()
		pool.dispatch()
	})
	go p.start()
}
