package receiver

import (
	"cmp"
	"sync"
	"time"
)

const (
	// retryPause is the least that a sender waits before it tries again.
	retryPause = 500 * time.Millisecond
	// retryWindow is twice as long as a Collector tries by default.
	retryWindow = 10 * time.Minute
	maxRequests = 16 << 10 // in each of two generations
)

// retries tells a user's request that comes again from its twin. A Collector's StatsD receiver
// sends the same bytes for each of its clients, and those all count. So for each reply that is
// lost, one equal request is a retry. It is safe for concurrent use.
type retries struct {
	mu         sync.Mutex
	young, old map[uint64]*history
	rotated    time.Time
}

// A history is what became of the requests that have one hash.
type history struct {
	counted time.Time // the last that was
	lost    int       // replies

	// gaveUp says that the sender stopped waiting. A hub that was held up then reads
	// the request and its retry together, and in either order.
	gaveUp bool
}

// isRetry also notes a request that is none as counted.
func (r *retries) isRetry(hash uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.historyOf(hash)
	if h.lost > 0 && !h.counted.IsZero() && (h.gaveUp || time.Since(h.counted) >= retryPause) {
		h.lost--
		return true
	}
	h.counted = time.Now()
	return false
}

func (r *retries) loseReply(hash uint64, gaveUp bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.historyOf(hash)
	h.lost, h.gaveUp = h.lost+1, h.gaveUp || gaveUp
}

func (r *retries) historyOf(hash uint64) *history {
	if len(r.young) >= maxRequests || time.Since(r.rotated) > retryWindow {
		r.young, r.old, r.rotated = map[uint64]*history{}, r.young, time.Now()
	}
	if r.young[hash] == nil {
		r.young[hash] = cmp.Or(r.old[hash], new(history))
	}
	return r.young[hash]
}
