package transport

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// maxSeats bounds the open channels of a listener, each of which occupies a
// thread while it waits for a request.
const maxSeats = 32

// seats tracks the open channels of a listener. When they run out, the channel
// that has been idle for longest gives way: pmcd can dial again without closing
// its earlier connection, so the newcomer may be the only one that counts.
type seats struct {
	mu    sync.Mutex
	taken []*seat // oldest first
	clock atomic.Uint64
}

type seat struct {
	seats    *seats
	channel  *Channel
	lastRead atomic.Uint64 // by seats.clock; 0 until the first request
}

// take seats c. It returns the channel that must be closed to make room, if any.
func (s *seats) take(c *Channel) (evicted *Channel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.taken) >= maxSeats {
		idlest := slices.MinFunc(s.taken, func(a, b *seat) int {
			return cmp.Compare(a.lastRead.Load(), b.lastRead.Load())
		})
		s.remove(idlest)
		evicted = idlest.channel
	}
	c.seat = &seat{seats: s, channel: c}
	s.taken = append(s.taken, c.seat)
	return evicted
}

func (s *seats) remove(gone *seat) {
	s.taken = slices.DeleteFunc(s.taken, func(other *seat) bool { return other == gone })
}

func (s *seat) touch() { s.lastRead.Store(s.seats.clock.Add(1)) }

func (s *seat) leave() {
	s.seats.mu.Lock()
	defer s.seats.mu.Unlock()
	s.seats.remove(s)
}
