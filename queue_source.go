package pmda

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// queueSource serves a Queue. Its first metric holds the events, and the rest
// are their parameters.
type queueSource[E any] struct {
	queue  *Queue[E]
	params []*registry.Metric
}

type queueReader[E any] struct {
	started bool
	next    uint64 // the number of the first event not yet delivered
	passes  func(E) bool
}

func (q *Queue[E]) declare(d declaration) error {
	_, params, err := snapshotColumns(q.Params)
	if err != nil {
		return err
	}
	s := &queueSource[E]{queue: q}
	events := q.Metric.declare(pcp.TypeEvent)
	if q.HighRes {
		events.Type = pcp.TypeHighResEvent
	}
	if q.Filter != nil {
		events.Store = registry.Storer{Check: typedStore(s.checkFilter), Apply: typedStore(s.setFilter)}
	}
	src, err := d.Add(s, append([]registry.Metric{events}, params...)...)
	if err != nil {
		return err
	}
	if q.MaxBytes < 0 {
		return src.Invalid("its Queue has a negative MaxBytes")
	}
	s.params = src.Metrics[1:]
	return nil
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
		context.AfterFunc(client.From(ctx).Context(), func() { s.queue.countClients(-1) })
	}
	return nil
}

func (s *queueSource[E]) Collect(ctx context.Context, j *collect.Job) error {
	i := slices.IndexFunc(j.Outputs, func(out collect.Output) bool { return out.Column == 0 && out.Vector.Code == 0 })
	if i < 0 {
		return nil
	}
	out, reader := &j.Outputs[i], s.queue.readers.Get(ctx)
	if !reader.started {
		if err := s.setFilter(ctx, pcp.Instance{}, ""); err != nil {
			return err
		}
	}
	events, missed := s.queue.since(reader.next)
	records := s.records(events, missed, reader.passes, out.Vector.PMID.Domain())
	value := pcp.EventsValue
	if s.queue.HighRes {
		value = pcp.HighResEventsValue
	}
	j.Fail(out, out.Vector.AddValue(value(records...)))
	out.Vector.Instances = collect.SingleInstance
	// Until the events are in a reply, the client has not seen them.
	next := reader.next + missed + uint64(len(events))
	j.OnReply(out, func() { reader.next = next })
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
			record.Params[i].PMID = s.params[param.PMID].PMID(domain)
		}
		records = append(records, record)
	}
	return records
}
