// Package histogram_test measures Histogram.Observe beside client_golang's:
//
//	go test ./bench/histogram -bench .
package histogram_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/bench/internal/measure"
)

// BenchmarkObserve times both libraries in turn, so that a busy machine slows them
// alike. It reports the medians, and the median ratio of ours to theirs.
func BenchmarkObserve(b *testing.B) {
	for _, size := range []int{12, 100} {
		for _, goroutines := range []int{1, 4} {
			b.Run(fmt.Sprintf("bounds=%d/goroutines=%d", size, goroutines), func(b *testing.B) {
				bounds := prometheus.LinearBuckets(1, 1, size)
				rng, values := rand.New(rand.NewPCG(1, 2)), make([]float64, 1<<16)
				for i := range values {
					values[i] = rng.Float64() * float64(size+1)
				}
				ours := &pmda.Histogram{Bounds: bounds}
				theirs := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "h", Buckets: bounds})

				var ourTimes, theirTimes, ratios []float64
				for b.Loop() {
					our, their := nanosPerValue(ours, values, goroutines), nanosPerValue(theirs, values, goroutines)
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

func nanosPerValue(h prometheus.Observer, values []float64, goroutines int) float64 {
	began := time.Now()
	var observers sync.WaitGroup
	for range goroutines {
		observers.Go(func() {
			for _, v := range values {
				h.Observe(v)
			}
		})
	}
	observers.Wait()
	return float64(time.Since(began)) / float64(goroutines*len(values))
}
