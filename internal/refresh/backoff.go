package refresh

import (
	"context"
	"iter"
	"time"
)

// A Backoff spaces out the tries of something that keeps failing. Each pause is a
// quarter of the time since the first try, so a recovery is seen at most that late.
type Backoff struct{ Shortest, Longest time.Duration }

// Pause returns the pause before the next try, when the first was elapsed ago.
func (b Backoff) Pause(elapsed time.Duration) time.Duration {
	return min(max(elapsed/4, b.Shortest), b.Longest)
}

// Tries yields at once, and then after each pause until ctx ends.
func (b Backoff) Tries(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		began := time.Now()
		for try := 0; yield(try); try++ {
			if Await(ctx, nil, time.Now().Add(b.Pause(time.Since(began)))); ctx.Err() != nil {
				return
			}
		}
	}
}

// Await waits until done is closed, ctx has ended or limit has passed, and reports
// whether done is closed.
func Await(ctx context.Context, done <-chan struct{}, limit time.Time) bool {
	if left := time.Until(limit); left > 0 {
		timer := time.NewTimer(left)
		defer timer.Stop()
		select {
		case <-done:
		case <-ctx.Done():
		case <-timer.C:
		}
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}
