package pmda

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// queueSource serves a Queue. Its first metric holds the events, and the rest
// are their parameters.
type queueSource[E any] struct {
	queue  *Queue[E]
	params []*metric
}

type queueReader[E any] struct {
	started bool
	next    uint64 // the number of the first event not yet delivered
	passes  func(E) bool
}

func (q *Queue[E]) declare() (*source, error) {
	_, params, err := snapshotColumns(q.Params)
	if err != nil {
		return nil, err
	}
	s := &queueSource[E]{queue: q}
	events := metric{Metric: q.Metric, typ: pcp.TypeEvent}
	if q.HighRes {
		events.typ = pcp.TypeHighResEvent
	}
	if q.Filter != nil {
		events.store = storer{check: typedStore(s.checkFilter), apply: typedStore(s.setFilter)}
	}
	src, err := newSource(s, append([]metric{events}, params...)...)
	if err != nil {
		return nil, err
	}
	if q.MaxBytes < 0 {
		return nil, src.refuse("its Queue has a negative MaxBytes")
	}
	s.params = src.metrics[1:]
	return src, nil
}

func (s *queueSource[E]) checkFilter(ctx context.Context, _ pcp.Instance, spec string) error {
	_, err := s.queue.Filter(ctx, spec)
	return err
}

// setFilter also starts the client's reading, if this is its first request.
func (s *queueSource[E]) setFilter(ctx context.Context, _ pcp.Instance, spec string) error {
	reader := s.queue.readers.Get(ctx)
	if s.queue.Filter != nil {
		passes, err := s.queue.Filter(ctx, spec)
		if err != nil {
			return err
		}
		reader.passes = passes
	}
	if !reader.started {
		reader.started, reader.next = true, s.queue.countClients(+1)
		context.AfterFunc(ClientFrom(ctx).ctx, func() { s.queue.countClients(-1) })
	}
	return nil
}

func (s *queueSource[E]) collect(ctx context.Context, j *job) error {
	i := slices.IndexFunc(j.wants, func(w want) bool { return w.column == 0 && w.vector.Code == 0 })
	if i < 0 {
		return nil
	}
	want, reader := &j.wants[i], s.queue.readers.Get(ctx)
	if !reader.started {
		if err := s.setFilter(ctx, pcp.Instance{}, ""); err != nil {
			return err
		}
	}
	events, missed := s.queue.since(reader.next)
	records := s.records(events, missed, reader.passes, want.vector.PMID.Domain())
	value := pcp.EventsValue
	if s.queue.HighRes {
		value = pcp.HighResEventsValue
	}
	j.fail(want, want.vector.AddValue(value(records...)))
	want.vector.Instances = singleInstance
	// Until the events are in a reply, the client has not seen them.
	next := reader.next + missed + uint64(len(events))
	want.receipt, j.eventful = func() { reader.next = next }, true
	return nil
}

func (s *queueSource[E]) records(events []*queued[E], missed uint64, passes func(E) bool, domain int) []pcp.Event {
	var records []pcp.Event
	if missed > 0 {
		gap := pcp.Event{Time: time.Now(), Missed: int(min(missed, math.MaxInt32))}
		if len(events) > 0 {
			gap.Time = events[0].record.Time
		}
		records = append(records, gap)
	}
	for _, e := range events {
		record := e.record
		if record.Missed == 0 && passes != nil && !passes(e.event) {
			continue
		}
		record.Params = slices.Clone(record.Params)
		for i, param := range record.Params {
			record.Params[i].PMID = inDomain(domain, s.params[param.PMID].pmid)
		}
		records = append(records, record)
	}
	return records
}
