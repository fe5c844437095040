package receiver

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// maxCalls is how many replies may be lost with a connection of HTTP/2.
const maxCalls = 64

// These are from HTTP/2.
const (
	prefaceSize, frameHeaderSize = 24, 9
	dataFrame, resetFrame        = 0, 3
)

// calls are the latest requests of a connection, whose replies the sender may not have had.
// Those of HTTP/2 are found in its frames: a gRPC call that times out just as it is
// answered is cancelled after its handler has returned, and net/http does not report that.
type calls struct {
	retries *retries
	isHTTP2 atomic.Bool

	mu     sync.Mutex // guards the fields below
	latest []*call

	begun   bool
	header  []byte // of the next frame, so far
	payload int    // bytes that are left of the current frame
	filling *call  // whose body those are, or nil
}

type call struct {
	stream uint32
	body   xxhash.Digest
}

// watch takes all that is read from the connection.
func (c *calls) watch(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.begun && len(p) > 0 {
		c.begun, c.payload = true, prefaceSize
		c.isHTTP2.Store(bytes.HasPrefix(p, []byte("PRI ")))
	}
	for c.isHTTP2.Load() && len(p) > 0 {
		n := min(c.payload, len(p))
		if c.payload -= n; c.filling != nil {
			_, _ = c.filling.body.Write(p[:n]) // A hash takes all.
		}
		end := min(n+frameHeaderSize-len(c.header), len(p))
		if c.header, p = append(c.header, p[n:end]...), p[end:]; len(c.header) == frameHeaderSize {
			c.beginFrame(c.header[3], binary.BigEndian.Uint32(c.header[5:]))
			c.payload, c.header = int(binary.BigEndian.Uint32(c.header)>>8), c.header[:0]
		}
	}
}

func (c *calls) beginFrame(kind byte, stream uint32) {
	i := slices.IndexFunc(c.latest, func(known *call) bool { return known.stream == stream })
	switch c.filling = nil; {
	case kind == dataFrame && i < 0:
		c.filling = c.add(stream, maxCalls)
	case kind == dataFrame:
		c.filling = c.latest[i]
	case kind == resetFrame && i >= 0:
		c.retries.loseReply(c.latest[i].body.Sum64(), true)
		c.latest = slices.Delete(c.latest, i, i+1)
	}
}

func (c *calls) add(stream uint32, most int) *call {
	next := &call{stream: stream}
	next.body.Reset()
	c.latest = append(c.latest[max(0, len(c.latest)+1-most):], next)
	return next
}

// hash returns what stands for a request with deltas, given its body as sent and as decompressed. Some
// senders put the time in gzip's header. Over HTTP/1, a request shows that the last reply has arrived.
func (c *calls) hash(sent, plain []byte) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isHTTP2.Load() {
		return xxhash.Sum64(sent)
	}
	body := &c.add(0, 1).body
	_, _ = body.Write(plain) // A hash takes all.
	return body.Sum64()
}

// abandon takes the replies for lost.
func (c *calls) abandon(gaveUp bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.latest {
		c.retries.loseReply(call.body.Sum64(), gaveUp || c.isHTTP2.Load())
	}
	c.latest = nil
}
