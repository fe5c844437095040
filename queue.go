package pmda

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Queue is a [Source] of event records, which pmevent shows. From its first
// fetch on, each client gets each event once and in order; if it falls so far
// behind that events are dropped, it gets a record that counts them.
//
// Set the fields first, and then leave them alone and do not copy the Queue.
// Its methods are safe for concurrent use.
type Queue[E any] struct {
	// Metric is the one that clients fetch to read events.
	Metric Metric

	// Params are the data of each record. They are metrics too, so that clients
	// can name and describe them, but have no values of their own.
	Params []Column[E]

	// Flags, if set, returns an event's flags. The default is [pcp.EventPoint].
	Flags func(E) pcp.EventFlags

	// HighRes times events to the nanosecond rather than the microsecond.
	HighRes bool

	// MaxBytes bounds the events that are kept, as measured on the wire. The
	// default is 1 MiB. An event over that size, or over 8 MiB, counts as missed.
	MaxBytes int

	// Filter, if set, returns the test of which events the client in ctx gets,
	// or nil for all. It is called with "" at the client's first fetch, and with
	// any text that the client stores in the metric, as pmevent -x does. Missed
	// events are counted whether or not they would have passed.
	Filter func(ctx context.Context, spec string) (func(E) bool, error)

	sourceLock
	prepare sync.Once
	columns []column[E]
	readers PerClient[queueReader[E]]

	mu     sync.Mutex   // guards the fields below
	events []*queued[E] // oldest first
	stats  QueueStats
}

// QueueStats is the state of a [Queue] at one moment.
type QueueStats struct {
	Added      uint64 // events so far
	AddedBytes uint64 // their size on the wire
	HeldBytes  int    // the size of those that are kept
	Clients    int    // that have begun to read and are still connected
}

type queued[E any] struct {
	event  E
	record pcp.Event // its parameters hold column numbers in place of PMIDs
	size   int
}

const (
	defaultQueueBytes = 1 << 20
	maxEventsPerFetch = 8 << 20 // in bytes; well inside the limit on one value
)

// Add adds an event that happened at t. It reads the Params and Flags at once,
// on the caller's goroutine, and never waits for a client. With a Filter, event
// is kept, and must not change afterwards.
func (q *Queue[E]) Add(t time.Time, event E) {
	q.prepare.Do(func() { q.columns, _, _ = snapshotColumns(q.Params) }) // Register reports a bad column.
	entry := &queued[E]{record: pcp.Event{Time: t, Flags: pcp.EventPoint}}
	if q.Flags != nil {
		entry.record.Flags = q.Flags(event)
	}
	if q.Filter != nil {
		entry.event = event
	}
	for i := range q.columns {
		if value, ok := q.columns[i].value(event); ok {
			entry.record.Params = append(entry.record.Params, pcp.EventParam{PMID: pcp.PMID(i), Value: value})
		}
	}
	limit, size := cmp.Or(q.MaxBytes, defaultQueueBytes), pdu.EventSize(entry.record)
	if size > min(limit, maxEventsPerFetch) {
		entry = &queued[E]{record: pcp.Event{Time: t, Missed: 1}}
	}
	entry.size = pdu.EventSize(entry.record)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.events = append(q.events, entry)
	q.stats.Added++
	q.stats.AddedBytes += uint64(size)
	q.stats.HeldBytes += entry.size
	for q.stats.HeldBytes > limit && len(q.events) > 0 {
		q.stats.HeldBytes -= q.events[0].size
		q.events[0], q.events = nil, q.events[1:]
	}
}

// Stats returns the queue's figures, for an agent to serve as metrics.
func (q *Queue[E]) Stats() QueueStats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.stats
}

// since returns the events from number next on, as many as one fetch can carry,
// and how many before them are gone.
func (q *Queue[E]) since(next uint64) (events []*queued[E], missed uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	oldest := q.stats.Added - uint64(len(q.events))
	events = q.events[max(next, oldest)-oldest:]
	n := 0
	for room := maxEventsPerFetch; n < len(events) && events[n].size <= room; n++ {
		room -= events[n].size
	}
	return slices.Clone(events[:n]), max(next, oldest) - next
}

func (q *Queue[E]) countClients(change int) (added uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stats.Clients += change
	return q.stats.Added
}
