// Package heap paces the garbage collector of a command whose heap is mostly series.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastGarbage is what Go allows a small heap.
const leastGarbage = 4 << 20

// KeepTight keeps a large heap from doubling between collections, unless GOGC is set. Series last,
// and taking their values makes little garbage. A fixed percentage would collect a small heap too often.
func KeepTight(leastPercent int) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(leastPercent, int(100*leastGarbage/max(live[0].Value.Uint64(), leastGarbage))))
	runtime.AddCleanup(new(*byte), KeepTight, leastPercent) // It runs after the next collection.
}
