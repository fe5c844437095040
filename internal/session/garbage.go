package session

import (
	"runtime"
	"runtime/debug"
)

// Go lets a heap grow to 4 MB before it collects, which is several times what a small
// agent needs. So an agent that has the process to itself collects sooner.
const (
	smallHeap  = 2 << 20
	maxGarbage = 32 << 10

	// A look at the heap pauses the process, so it comes only after many requests. A
	// fetch counts for 1, as it usually allocates nothing.
	requestWeight = 16
	lookEvery     = 48 * requestWeight
)

// A garbageLimit keeps a small heap small.
type garbageLimit struct {
	weight int              // of the requests since the last look
	stats  runtime.MemStats // Package runtime/metrics would cost 200 kB.
	base   uint64           // the size of the heap after the last collection; 0 before the first look
}

func (g *garbageLimit) afterRequest(weight int) {
	if g.weight += weight; g.weight < lookEvery {
		return
	}
	g.weight = 0
	runtime.ReadMemStats(&g.stats)
	switch size := g.stats.HeapAlloc; {
	case size >= smallHeap:
		g.weight = -20 * lookEvery
	case g.base == 0 || size < g.base:
		g.base = size
	case size > g.base+maxGarbage:
		debug.FreeOSMemory()
		runtime.ReadMemStats(&g.stats)
		g.base = g.stats.HeapAlloc
	}
}
