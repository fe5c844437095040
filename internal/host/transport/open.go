package transport

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// maxOpenConns bounds the open channels of a listener, each of which occupies a
// thread while it waits for a request.
const maxOpenConns = 32

// openConns tracks the open channels of a listener. When there are too many it
// evicts the one that has been idle for longest, because pmcd can dial again
// without closing its earlier connection.
type openConns struct {
	reads atomic.Uint64 // counts the reads of all channels

	mu    sync.Mutex  // guards conns
	conns []*openConn // oldest first
}

type openConn struct {
	set      *openConns
	channel  *Channel
	lastRead atomic.Uint64 // the value of set.reads then; 0 until the first request
}

// add tracks c. It returns the channel that must be closed to make room, if any.
func (s *openConns) add(c *Channel) (evicted *Channel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= maxOpenConns {
		idlest := slices.MinFunc(s.conns, func(a, b *openConn) int {
			return cmp.Compare(a.lastRead.Load(), b.lastRead.Load())
		})
		s.removeLocked(idlest)
		evicted = idlest.channel
	}
	c.tracked = &openConn{set: s, channel: c}
	s.conns = append(s.conns, c.tracked)
	return evicted
}

func (s *openConns) removeLocked(c *openConn) {
	s.conns = slices.DeleteFunc(s.conns, func(other *openConn) bool { return other == c })
}

func (c *openConn) noteRead() { c.lastRead.Store(c.set.reads.Add(1)) }

func (c *openConn) remove() {
	c.set.mu.Lock()
	defer c.set.mu.Unlock()
	c.set.removeLocked(c)
}
