// Package heap paces the garbage collector of a command whose heap is mostly series.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// leastGarbage is what Go allows a small heap.
const leastGarbage = 4 << 20

var allowed atomic.Int64

// Allow lets so many bytes of garbage gather between collections, if that is more than
// KeepTight would. The heap still at most doubles.
func Allow(garbage int64) { allowed.Store(garbage) }

// KeepTight keeps a large heap from doubling between collections, unless GOGC is set. Series last,
// and taking their values makes little garbage. A fixed percentage would collect a small heap too often.
func KeepTight(leastPercent int) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	garbage := uint64(max(allowed.Load(), leastGarbage))
	debug.SetGCPercent(max(leastPercent, int(100*garbage/max(live[0].Value.Uint64(), garbage))))
	runtime.AddCleanup(new(*byte), KeepTight, leastPercent) // It runs after the next collection.
}
