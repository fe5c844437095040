package otlp

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/bridge/otel"
)

var errStreams = fmt.Errorf("over the limit of %d instruments for a process", maxStreams)

// A sender is one process that pushes.
type sender struct {
	resource resource
	clock    clock
	room     *budget

	// The service's lock guards these.
	history
	replica string            // "" while it is not served
	process *services.Process // nil while it is not served
	source  *source           // what process serves
	timer   *time.Timer       // ages the sender out
	pushes  uint32
	swept   time.Duration

	// mu guards the fields below, and the streams. Whoever changes the streams
	// holds the service's lock too, so that lock is enough for reading them.
	mu        sync.Mutex
	streams   []*stream
	byID      map[streamID]*stream
	changes   int // counts changes to the metrics that the streams are served as
	converter otel.Converter
}

// A clock tells the time for ageing, which a change of the system's time must not upset.
type clock struct {
	started time.Time
	expire  time.Duration
}

func (c clock) now() time.Duration { return time.Since(c.started) }

func (r *resource) weight() int { return senderWeight + 2*len(r.key)/bytesPerWeight }

// take applies the points of p. startsAsDouble reports whether a new stream
// should have doubles even if its first values are integers.
func (s *sender) take(p *push, startsAsDouble func(streamID) bool, result *outcome) {
	s.pushes++
	in := intake{room: s.room, push: s.pushes, now: s.clock.now(), arrived: uint64(p.arrived.UnixNano())}
	s.mu.Lock()
	defer s.mu.Unlock()
	if in.now-s.swept > s.clock.expire/8 {
		s.sweep(in.now)
	}
	s.dropReplaced(p)
	known := len(s.streams)
	for i := range p.batches {
		b := &p.batches[i]
		st := s.byID[b.id]
		if st == nil {
			var err error
			if st, err = s.addStream(b, startsAsDouble(b.id)); err != nil {
				result.reject(len(b.points), b.id.name, err)
				continue
			}
		}
		before := st.form
		for _, pt := range b.points {
			if err := st.take(pt, b.delta, &in); err != nil {
				result.reject(1, b.id.name, err)
			}
		}
		if st.form != before {
			s.changes++
		}
		if st.form.integer != before.integer {
			s.converter.Forget(st.id.name) // It is the same instrument, so the rule for shapes applies.
		}
	}
	if len(s.streams) > known {
		s.dropStreams(func(st *stream) bool { return len(st.series) == 0 })
	}
}

func (s *sender) addStream(b *batch, double bool) (*stream, error) {
	if len(s.streams) >= maxStreams {
		return nil, errStreams
	}
	if !s.room.take(b.id.weight()) {
		return nil, errFull
	}
	st := newStream(b)
	st.form.integer = st.form.integer && !double
	s.streams, s.byID[b.id] = append(s.streams, st), st
	s.changes++
	return st, nil
}

// dropReplaced drops each stream that a new version of its instrument follows.
// Otherwise the two would be served side by side, under names with hashes.
func (s *sender) dropReplaced(p *push) {
	type instrument struct{ scope, name string }
	var starts map[instrument]uint64 // of the new streams
	for i := range p.batches {
		b := &p.batches[i]
		if st := s.byID[b.id]; len(s.streams) > 0 && (st == nil || st.delta != b.delta) {
			if starts == nil {
				starts = map[instrument]uint64{}
			}
			at := intervalOf(b.points[0])
			starts[instrument{b.scope.Name, b.id.name}] = cmp.Or(at.start, at.end)
		}
	}
	if starts == nil {
		return
	}
	pushed := map[streamID]bool{}
	for _, b := range p.batches {
		if st := s.byID[b.id]; st != nil && st.delta == b.delta {
			pushed[b.id] = true
		}
	}
	s.dropStreams(func(st *stream) bool {
		start, isNew := starts[instrument{st.scope.Name, st.id.name}]
		replaced := isNew && !pushed[st.id] && start >= st.last
		if replaced {
			s.converter.Forget(st.id.name)
		}
		return replaced
	})
}

// sweep drops the series that have aged out, and the streams that have no others.
func (s *sender) sweep(now time.Duration) {
	s.swept = now
	s.dropStreams(func(st *stream) bool {
		s.room.giveBack(st.dropOlder(now - st.lifetime(s.clock.expire)))
		return len(st.series) == 0
	})
}

func (s *sender) dropStreams(doomed func(*stream) bool) {
	s.streams = slices.DeleteFunc(s.streams, func(st *stream) bool {
		if !doomed(st) {
			return false
		}
		s.room.giveBack(st.id.weight() + st.dropOlder(math.MaxInt64))
		delete(s.byID, st.id)
		s.changes++
		return true
	})
}

// dropAged drops what has aged out, and reports whether any totals are left.
func (s *sender) dropAged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep(s.clock.now())
	return len(s.streams) > 0
}

// dropAll gives back all the room that the sender has taken.
func (s *sender) dropAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropStreams(func(*stream) bool { return true })
	s.room.giveBack(s.resource.weight())
}
