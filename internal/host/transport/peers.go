package transport

import (
	"cmp"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxPeers bounds the descriptors and threads that silent peers can tie up.
	maxPeers = 128

	// minHandshakeTime is how long a peer has before a newer one can evict it.
	// pmcd needs far less. At this pace a full listen queue of 4096 clears in
	// 1.6 s, well within the 3 s that pmcd waits.
	minHandshakeTime = 50 * time.Millisecond
)

// peers tracks the connections of a listener. When there are too many it evicts the one
// that is least likely to be pmcd's: the oldest that has not shaken hands, or else the
// one that has been idle for longest. Refusing the newest would lock pmcd out, which
// can dial again without closing its earlier connection.
type peers struct {
	reads atomic.Uint64 // counts the reads of all channels

	mu  sync.Mutex // guards all, and the connection of each peer
	all []*peer    // oldest first
}

type peer struct {
	set     *peers
	conn    io.Closer
	arrived time.Time
	rank    atomic.Uint64 // 0 until the handshake, 1 until the first request, and then higher with each
}

// add tracks conn. It reports whether it has closed another to make room, which can
// take up to minHandshakeTime.
func (s *peers) add(conn io.Closer) (p *peer, evicted bool) {
	p = &peer{set: s, conn: conn, arrived: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.all) >= maxPeers {
		least := slices.MinFunc(s.all, func(a, b *peer) int { return cmp.Compare(a.rank.Load(), b.rank.Load()) })
		conn, left := least.conn, minHandshakeTime-time.Since(least.arrived)
		s.mu.Unlock()
		if time.Sleep(left); left <= 0 {
			_ = conn.Close()
			least.remove()
			evicted = true
		}
		s.mu.Lock()
	}
	s.all = append(s.all, p)
	return p, evicted
}

// open records that the peer has shaken hands, and is now served on c.
func (p *peer) open(c *Channel) {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.conn, c.tracked = c, p
	p.rank.Store(1)
}

func (p *peer) noteRead() { p.rank.Store(1 + p.set.reads.Add(1)) }

func (p *peer) remove() {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.set.all = slices.DeleteFunc(p.set.all, func(other *peer) bool { return other == p })
}
