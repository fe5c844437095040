package otlp

import (
	"sync"
	"time"
)

// Limits on requests. docs/otlp.md states all the limits in this file.
const (
	maxBody     = 20 << 20  // bytes, before and after decompression, as the specification recommends
	maxElements = 1_000_000 // messages in a request, which is what its decoded size depends on
	maxNesting  = 40        // of messages in a request

	maxConnections   = 1024     // of one user
	maxUserBodyBytes = 48 << 20 // of the requests that one user has in progress
	maxBodyBytes     = 96 << 20 // of all requests in progress
	maxDecoding      = 2        // requests at once, of different users

	headerTimeout = 10 * time.Second
	bodyTimeout   = 30 * time.Second
	turnTimeout   = 5 * time.Second // for a request's turn to be decoded
	applyTimeout  = 5 * time.Second // after which the rest of a request's resources are rejected
)

// Limits on what is kept.
const (
	maxAttributes = 128  // of a point, a scope or a resource
	maxDepth      = 8    // of lists and maps within an attribute's value
	maxInstance   = 4000 // bytes that the attributes of a point take in an instance's name
	maxBuckets    = 1024
	maxText       = 1024 // bytes in an instrument's name or unit
	maxScope      = 4096 // bytes in a scope's name, version and attributes

	maxStreams = 10_000 // of one sender
	maxSenders = 256    // of one service

	// These three count weights, in which a number with short attributes is 1.
	maxServiceWeight = 600_000
	maxUserWeight    = 800_000
	maxTotalWeight   = 1_000_000

	streamWeight   = 8
	senderWeight   = 32
	bytesPerWeight = 256

	// keepTotals is how long a total of deltas outlasts its last point. SDKs send
	// nothing for a series while it does not change.
	keepTotals = 24 * time.Hour
)

// A budget is an amount that may be taken and given back. It is safe for concurrent use.
type budget struct {
	limit  int
	parent *budget // if not nil, all that is taken is taken from it too

	mu    sync.Mutex // guards taken
	taken int
}

// take reports whether n was left. A negative n gives back.
func (b *budget) take(n int) bool {
	if n == 0 {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if n > 0 && b.taken+n > b.limit || b.parent != nil && !b.parent.take(n) {
		return false
	}
	b.taken += n
	return true
}

func (b *budget) inUse() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.taken
}

func (b *budget) giveBack(n int) { b.take(-n) }
