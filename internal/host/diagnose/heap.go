package diagnose

import (
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
)

// Each place at which the runtime samples an allocation costs a page of memory for
// good, which in time adds a fifth to a small agent. Its profile would show nothing, so it samples
// only while it starts, and again once its heap has grown.
var sampling struct {
	sync.Mutex
	paused bool
	stats  runtime.MemStats
}

const (
	usualRate = 512 << 10
	// leastHeapGoal is the size at which Go collects a heap of which under half is live.
	leastHeapGoal = 4 << 20
)

// SampleOnlyLargeHeap is for an agent that has the process to itself. It leaves alone a rate that the author has set.
func SampleOnlyLargeHeap() {
	if runtime.MemProfileRate == usualRate {
		afterNextGC(adjustSampling)
	}
}

func afterNextGC(f func()) { runtime.AddCleanup(new(*byte), func(f func()) { f() }, f) }

func adjustSampling() {
	sampling.Lock()
	defer sampling.Unlock()
	runtime.ReadMemStats(&sampling.stats)
	if sampling.paused = sampling.stats.NextGC <= leastHeapGoal; sampling.paused {
		runtime.MemProfileRate = 0
		afterNextGC(adjustSampling)
	} else {
		runtime.MemProfileRate = usualRate
	}
}

func writeHeapProfile(w io.Writer) error {
	runtime.GC() // The profile is as of the last collection.
	sampling.Lock()
	defer sampling.Unlock()
	if sampling.paused {
		runtime.MemProfileRate = usualRate // The samples are scaled by this.
		defer func() { runtime.MemProfileRate = 0 }()
	}
	return pprof.WriteHeapProfile(w)
}
