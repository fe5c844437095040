package session

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Go lets a heap grow to 4 MB before it collects, which is several times what a
// small agent needs. So an agent that has the process to itself collects sooner,
// for as long as its heap is small enough for that to be cheap.
const (
	smallHeap  = 2 << 20
	maxGarbage = 32 << 10

	// A look at the heap pauses the process, so it comes only after many requests. A
	// fetch counts for less, as it usually allocates nothing.
	checkSmallEvery   = 48
	checkLargeEvery   = 1024
	fetchesPerRequest = 16
)

// A garbageLimit keeps a small heap small.
type garbageLimit struct {
	untilCheck int              // in fetches
	stats      runtime.MemStats // Package runtime/metrics would cost 200 kB.
	base       uint64           // the size of the heap after the last collection; 0 before the first check
}

// newGarbageLimit returns nil if the runtime is not the agent's to tune.
func newGarbageLimit(ownsProcess bool) *garbageLimit {
	if !ownsProcess || os.Getenv("GOGC") != "" {
		return nil
	}
	return &garbageLimit{untilCheck: checkSmallEvery * fetchesPerRequest}
}

// afterRequest counts a request, and now and then collects. A nil limit does nothing.
func (g *garbageLimit) afterRequest(fetch bool) {
	if g == nil {
		return
	}
	if g.untilCheck--; !fetch {
		g.untilCheck -= fetchesPerRequest - 1
	}
	if g.untilCheck <= 0 {
		g.untilCheck = g.check() * fetchesPerRequest
	}
}

// check returns the number of requests until the next check.
func (g *garbageLimit) check() int {
	switch size := g.size(); {
	case size >= smallHeap:
		return checkLargeEvery
	case g.base == 0 || size < g.base:
		g.base = size
	case size > g.base+maxGarbage:
		debug.FreeOSMemory()
		g.base = g.size()
	}
	return checkSmallEvery
}

func (g *garbageLimit) size() uint64 {
	runtime.ReadMemStats(&g.stats)
	return g.stats.HeapAlloc
}
