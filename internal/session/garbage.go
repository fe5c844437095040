package session

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets a heap grow to 4 MB before it collects, which is several times what a
// small agent needs. So an agent that has the process to itself collects sooner,
// for as long as its heap is small enough for that to be cheap.
const (
	smallHeap  = 2 << 20
	maxGarbage = 64 << 10

	// The heap is looked at after so many requests. A fetch counts for less, as it
	// usually allocates nothing.
	checkEvery        = 32
	fetchesPerRequest = 16
)

// A garbageLimit keeps a small heap small.
type garbageLimit struct {
	sinceCheck int // in fetches
	heap       [1]metrics.Sample
	base       uint64 // the size of the heap after the last collection; 0 before the first check
}

// newGarbageLimit returns nil if the runtime is not the agent's to tune.
func newGarbageLimit(ownsProcess bool) *garbageLimit {
	if !ownsProcess || os.Getenv("GOGC") != "" {
		return nil
	}
	return &garbageLimit{heap: [1]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}}
}

// afterRequest counts a request, and now and then collects. A nil limit does nothing.
func (g *garbageLimit) afterRequest(fetch bool) {
	if g == nil {
		return
	}
	if g.sinceCheck++; !fetch {
		g.sinceCheck += fetchesPerRequest - 1
	}
	if g.sinceCheck >= checkEvery*fetchesPerRequest {
		g.sinceCheck = 0
		g.check()
	}
}

func (g *garbageLimit) check() {
	switch size := g.size(); {
	case g.base == 0 || size < g.base:
		g.base = size
	case size < smallHeap && size > g.base+maxGarbage:
		debug.FreeOSMemory()
		g.base = g.size()
	}
}

func (g *garbageLimit) size() uint64 {
	metrics.Read(g.heap[:])
	return g.heap[0].Value.Uint64()
}
