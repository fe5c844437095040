// Package heap paces the garbage collector of a command whose heap is mostly series.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// KeepTight keeps a large heap from doubling between collections, unless GOGC is set. Series last,
// and taking their values makes little garbage. The heap grows by percent, or by so many bytes if that
// is more, as a fixed percentage would collect a small heap too often. It still at most doubles.
func KeepTight(percent int, bytes uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(percent, int(100*bytes/max(live[0].Value.Uint64(), bytes))))
	runtime.AddCleanup(new(*byte), func(percent int) { KeepTight(percent, bytes) }, percent) // It runs after the next collection.
}
