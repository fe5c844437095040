package guard

import (
	"context"
	"sync/atomic"
	"time"
)

// Slowest records which guard has held a request up, for the log.
type Slowest struct{ last atomic.Pointer[wait] }

type wait struct {
	name  string
	ended time.Time
}

// noticeable is the shortest wait that is recorded.
const noticeable = 100 * time.Millisecond

type slowestKey struct{}

// Context returns a context whose batches report their waits to s.
func (s *Slowest) Context(parent context.Context) context.Context {
	return context.WithValue(parent, slowestKey{}, s)
}

// Since returns the name of the guard that a request which began at the given
// time waited for last, or "" if it waited for none.
func (s *Slowest) Since(began time.Time) string {
	if w := s.last.Load(); w != nil && w.ended.After(began) {
		return w.name
	}
	return ""
}

func noteWait(ctx context.Context, g *Guard, from time.Time) {
	now := time.Now()
	if now.Sub(from) < noticeable {
		return
	}
	// When a handler wraps a registry, the wait for the handler ends just after
	// the wait for the collector that is the real cause.
	if s, ok := ctx.Value(slowestKey{}).(*Slowest); ok && s.Since(now.Add(-noticeable)) == "" {
		s.last.Store(&wait{g.Name, now})
	}
}
