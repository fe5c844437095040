package receiver

import (
	"hash/maphash"
	"sync"
	"time"
)

const (
	// retryPause is the least that a sender waits before it tries again.
	retryPause = 500 * time.Millisecond
	// retryWindow is twice as long as a Collector tries by default.
	retryWindow = 10 * time.Minute
	maxRequests = 16 << 10 // in each of two generations
	// maxInFlight is how many replies may be lost with a connection of HTTP/2.
	maxInFlight = 16
)

// retries tells a request with deltas that comes again from its twin. A Collector's StatsD
// receiver sends the same bytes for each of its clients, and those all count. So a request is a
// retry only if the reply to an equal one may have been lost. It is safe for concurrent use.
type retries struct {
	mu         sync.Mutex
	young, old map[uint64]history
	rotated    time.Time
}

// A history is what became of the requests that have one hash.
type history struct {
	counted    time.Time // the last that was
	unanswered int       // those whose replies may be lost
	hungUp     bool      // the sender had given up on one before it was read
}

var seed = maphash.MakeSeed()

func hashRequest(body []byte, uid int) uint64 { return maphash.Bytes(seed, body) + uint64(uid) }

// note reports whether a request is a retry. A hub that was held up may read a retry
// together with the request that it repeats, and in either order.
func (r *retries) note(hash uint64, hungUp bool) (isRetry bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h, known := r.get(hash)
	switch {
	case known && hungUp:
		return true
	case h.unanswered > 0 && (h.hungUp || time.Since(h.counted) >= retryPause):
		h.unanswered, isRetry = h.unanswered-1, true
	default:
		h.counted, h.hungUp = time.Now(), hungUp
	}
	if hungUp {
		h.unanswered++
	}
	r.young[hash] = h
	return isRetry
}

// answered notes a reply that will be in doubt if its connection closes before the next
// requests, of which that many may be in flight.
func (r *retries) answered(conn *connection, hash uint64, inFlight int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	conn.unconfirmed = append(conn.unconfirmed[max(0, len(conn.unconfirmed)+1-inFlight):], hash)
	if conn.closed.Load() {
		r.doubt(conn)
	}
}

// cancelled notes a reply that its sender has not waited for.
func (r *retries) cancelled(hash uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addUnanswered(hash)
}

func (r *retries) closed(conn *connection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doubt(conn)
}

// All that follows needs the lock.

func (r *retries) doubt(conn *connection) {
	for _, hash := range conn.unconfirmed {
		r.addUnanswered(hash)
	}
	conn.unconfirmed = nil
}

func (r *retries) addUnanswered(hash uint64) {
	if h, known := r.get(hash); known {
		h.unanswered++
		r.young[hash] = h
	}
}

func (r *retries) get(hash uint64) (history, bool) {
	if len(r.young) >= maxRequests || time.Since(r.rotated) > retryWindow {
		r.young, r.old, r.rotated = map[uint64]history{}, r.young, time.Now()
	}
	h, known := r.young[hash]
	if !known {
		h, known = r.old[hash]
	}
	return h, known
}
