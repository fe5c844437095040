package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// maxPendingConns bounds the descriptors that silent peers can tie up.
	maxPendingConns = 128

	// minHandshakeTime is how long a peer has before a newer one can evict it.
	// pmcd needs far less. At this pace a full listen queue of 4096 clears in
	// 1.6 s, well within the 3 s that pmcd waits.
	minHandshakeTime = 50 * time.Millisecond
)

var errEvicted = errors.New("no handshake yet, and other peers are waiting")

// pendingConns tracks the connections that have yet to finish the handshake.
// When there are too many it evicts the oldest, which is the least likely to be
// pmcd's. Refusing the newest would let silent peers lock pmcd out.
type pendingConns struct {
	mu    sync.Mutex     // guards conns
	conns []*pendingConn // oldest first
}

type pendingConn struct {
	arrived time.Time
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

// add makes room for a connection, which can take up to minHandshakeTime. The
// context ends if the connection is evicted. The caller calls done in any case.
func (p *pendingConns) add(parent context.Context) (ctx context.Context, done func()) {
	for oldest := p.oldestIfFull(); oldest != nil; oldest = p.oldestIfFull() {
		select {
		case <-oldest.ctx.Done():
		case <-time.After(minHandshakeTime - time.Since(oldest.arrived)):
		}
		p.remove(oldest, errEvicted)
	}
	c := &pendingConn{arrived: time.Now()}
	c.ctx, c.cancel = context.WithCancelCause(parent)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, c)
	return c.ctx, func() { p.remove(c, nil) }
}

func (p *pendingConns) oldestIfFull() *pendingConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) < maxPendingConns {
		return nil
	}
	return p.conns[0]
}

func (p *pendingConns) remove(c *pendingConn, cause error) {
	c.cancel(cause)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.conns, c); i >= 0 {
		p.conns = slices.Delete(p.conns, i, i+1)
	}
}
