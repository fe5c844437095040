// Package keyedmap_test measures a count in a KeyedMap beside one in client_golang's CounterVec:
//
//	go test ./bench/keyedmap -bench .
package keyedmap_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/bench/internal/measure"
)

type key struct{ Route, Status string }

// BenchmarkCount times both libraries in turn, so that a busy machine slows them
// alike. It reports the medians, and the median ratio of ours to theirs.
func BenchmarkCount(b *testing.B) {
	for _, size := range []int{1, 50, 5000} {
		for _, goroutines := range []int{1, 4} {
			b.Run(fmt.Sprintf("keys=%d/goroutines=%d", size, goroutines), func(b *testing.B) {
				rng, keys := rand.New(rand.NewPCG(1, 2)), make([]key, 1<<14)
				for i := range keys {
					n := rng.IntN(size)
					keys[i] = key{fmt.Sprint("/items/", n/5), fmt.Sprint(200 + n%5)}
				}
				var ours pmda.KeyedMap[key, atomic.Uint64]
				theirs := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "c"}, []string{"route", "status"})

				var ourTimes, theirTimes, ratios []float64
				for b.Loop() {
					our := nanosPerKey(keys, goroutines, func(k key) { ours.Get(k).Add(1) })
					their := nanosPerKey(keys, goroutines, func(k key) { theirs.WithLabelValues(k.Route, k.Status).Inc() })
					ourTimes, theirTimes, ratios = append(ourTimes, our), append(theirTimes, their), append(ratios, our/their)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(measure.Median(ourTimes), "pmda-ns")
				b.ReportMetric(measure.Median(theirTimes), "client_golang-ns")
				b.ReportMetric(measure.Median(ratios), "ratio")
			})
		}
	}
}

func nanosPerKey(keys []key, goroutines int, count func(key)) float64 {
	began := time.Now()
	var counters sync.WaitGroup
	for range goroutines {
		counters.Go(func() {
			for _, k := range keys {
				count(k)
			}
		})
	}
	counters.Wait()
	return float64(time.Since(began)) / float64(goroutines*len(keys))
}
