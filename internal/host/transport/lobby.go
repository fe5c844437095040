package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// lobbySize bounds the descriptors that silent peers can tie up.
	lobbySize = 128

	// lobbyGrace is how long a peer is safe from those who come after it. pmcd
	// needs far less. At this pace a full listen queue of 4096 clears in 1.6 s,
	// well within the 3 s that pmcd waits.
	lobbyGrace = 50 * time.Millisecond
)

var errCrowdedOut = errors.New("no handshake yet, and other peers are waiting")

// A lobby holds the peers that have yet to finish the handshake. When it is
// full the one who has been there longest must go, as it is the least likely to
// be pmcd. Refusing the newcomer would let silent peers lock pmcd out.
type lobby struct {
	mu     sync.Mutex
	guests []*guest // oldest first
}

type guest struct {
	arrived time.Time
	ctx     context.Context
	dismiss context.CancelCauseFunc
}

// enter makes room for a peer, which can take up to lobbyGrace. The context
// ends if the peer must go. The caller calls leave in any case.
func (l *lobby) enter(parent context.Context) (ctx context.Context, leave func()) {
	for oldest := l.oldestIfFull(); oldest != nil; oldest = l.oldestIfFull() {
		select {
		case <-oldest.ctx.Done():
		case <-time.After(lobbyGrace - time.Since(oldest.arrived)):
		}
		l.remove(oldest, errCrowdedOut)
	}
	g := &guest{arrived: time.Now()}
	g.ctx, g.dismiss = context.WithCancelCause(parent)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guests = append(l.guests, g)
	return g.ctx, func() { l.remove(g, nil) }
}

func (l *lobby) oldestIfFull() *guest {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.guests) < lobbySize {
		return nil
	}
	return l.guests[0]
}

func (l *lobby) remove(g *guest, why error) {
	g.dismiss(why)
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.guests, g); i >= 0 {
		l.guests = slices.Delete(l.guests, i, i+1)
	}
}
