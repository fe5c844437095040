package instcache

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

func collectAll(r *run, names []string) {
	c := r.cursor
	c.Begin()
	for _, name := range names {
		if _, ok := c.Next(name); !ok {
			r.must(c.Add(name))
		}
	}
	c.End(true)
}

// bySize runs a benchmark on growing domains. Linear work has a flat ns/row.
func bySize(b *testing.B, bench func(b *testing.B, names []string)) {
	b.Helper()
	for _, n := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			bench(b, numberedNames(0, n))
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/row")
		})
	}
}

func BenchmarkSteady(b *testing.B) {
	bySize(b, func(b *testing.B, names []string) {
		b.Helper()
		before := liveHeap()
		r := start(b, "", Options{})
		collectAll(r, names)
		used := liveHeap() - before
		for b.Loop() {
			collectAll(r, names)
		}
		b.ReportMetric(used/float64(len(names)), "B/row")
	})
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func BenchmarkShuffledWithChurn(b *testing.B) {
	bySize(b, func(b *testing.B, names []string) {
		b.Helper()
		r, next := start(b, b.TempDir(), Options{}), len(names)
		collectAll(r, names)
		for b.Loop() {
			b.StopTimer()
			next += copy(names, numberedNames(next, len(names)/10))
			rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			b.StartTimer()
			collectAll(r, names)
		}
	})
}

func BenchmarkKeyed(b *testing.B) {
	bySize(b, func(b *testing.B, names []string) {
		b.Helper()
		for b.Loop() {
			r := start(b, "", Options{})
			r.cursor.Begin()
			for _, name := range names {
				r.must(r.cursor.AddKeyed(name, name))
			}
			r.cursor.End(true)
		}
	})
}

func startSaved(b *testing.B, names []string) *run {
	b.Helper()
	r := start(b, b.TempDir(), Options{})
	collectAll(r, names)
	r.dir.Flush()
	return r
}

func BenchmarkSave(b *testing.B) {
	bySize(b, func(b *testing.B, names []string) {
		b.Helper()
		r := startSaved(b, names)
		for b.Loop() {
			r.dir.Changed(r.d)
			r.dir.Flush()
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	bySize(b, func(b *testing.B, names []string) {
		b.Helper()
		r := startSaved(b, names)
		for b.Loop() {
			loaded := start(b, r.path, Options{})
			if _, ok := loaded.ByID(0); !ok {
				b.Fatal("nothing was loaded")
			}
			loaded.Close()
			loaded.Cache, loaded.cursor = nil, nil // the cleanup keeps the run alive
		}
	})
}

// BenchmarkManyDomains is the first collection, and then the flush, of 4,000 small domains.
func BenchmarkManyDomains(b *testing.B) {
	const domains = 4000
	var collecting time.Duration
	for b.Loop() {
		r, names, began := start(b, b.TempDir(), Options{}), numberedNames(0, 10), time.Now()
		for serial := range domains {
			r.cursor = New(r.dir, Options{Serial: serial}).Cursor()
			collectAll(r, names)
		}
		collecting += time.Since(began)
		r.dir.Flush()
	}
	b.ReportMetric(float64(collecting.Microseconds())/float64(b.N)/domains, "µs/collection")
}
