package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/pcp"
)

type queue struct {
	name, team string
	temporary  bool // removed once it is empty

	limit, waiting, running uint32
	done                    uint64
	busy                    time.Duration
}

// A broker stands in for the system that a real agent would query.
type broker struct {
	mu      sync.Mutex // guards the fields below
	queues  []queue
	exports int
}

func newBroker() *broker {
	return &broker{queues: []queue{
		{name: "mail", team: "accounts", limit: 4, waiting: 6},
		{name: "thumbnails", team: "media", limit: 8, waiting: 20},
	}}
}

func (b *broker) snapshot() []queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.queues)
}

func (b *broker) setLimit(_ context.Context, target pcp.Instance, limit uint32) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.queues, func(q queue) bool { return q.name == target.Name })
	if i < 0 {
		return pcp.ErrInstance // it has just been removed
	}
	b.queues[i].limit = limit
	return nil
}

func (b *broker) run(ctx context.Context, tick time.Duration) {
	for ticks := time.Tick(tick); ; {
		b.advance(tick)
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// advance finishes the running jobs, takes in new ones, and starts as many as the limits allow.
func (b *broker) advance(elapsed time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues = slices.DeleteFunc(b.queues, func(q queue) bool { return q.temporary && q.waiting+q.running == 0 })
	if !slices.ContainsFunc(b.queues, func(q queue) bool { return q.temporary }) {
		b.exports++
		b.queues = append(b.queues, queue{name: fmt.Sprint("export-", b.exports), team: "reports", temporary: true, limit: 2, waiting: 20})
	}
	for i := range b.queues {
		q := &b.queues[i]
		q.done += uint64(q.running)
		q.busy += time.Duration(q.running) * elapsed
		if !q.temporary {
			q.waiting += rand.Uint32N(7)
		}
		q.running = min(q.waiting, q.limit)
		q.waiting -= q.running
	}
}
