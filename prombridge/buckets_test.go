package prombridge_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pmdago/pmda/pmdatest"
)

// These histograms have few buckets, so they widen their zero bucket and coarsen.
// A bucket that always counts what its name says can never fall.
func TestEachBucketCountsWhatItsNameSays(t *testing.T) {
	t.Parallel()
	prom, random := prometheus.NewRegistry(), rand.New(rand.NewPCG(5, 6))
	_, c := serve(t, prom)
	for i, factor := range []float64{1.001, 1.02, 1.1, 2, 4, 16, 1.02, 2} {
		name := "h" + strconv.Itoa(i)
		h := promauto.With(prom).NewHistogram(prometheus.HistogramOpts{
			Name: name, NativeHistogramBucketFactor: factor, NativeHistogramMaxBucketNumber: 6,
			NativeHistogramZeroThreshold: []float64{0, 0.3, 1}[i%3], NativeHistogramMaxZeroThreshold: 40,
		})
		var observed []float64
		for range 60 {
			v := math.Exp2(random.NormFloat64() * 4)
			if random.IntN(3) == 0 {
				v = math.Exp2(float64(random.IntN(12) - 4)) // on a bound
			}
			v *= float64(random.IntN(3) - 1)
			h.Observe(v)
			observed = append(observed, v)
			for instance, got := range pmdatest.FetchInstances[float64](c, "app."+name+"_bucket") {
				bound, err := strconv.ParseFloat(strings.TrimPrefix(instance, "le:"), 64)
				want := 0.0
				for _, v := range observed {
					if v <= bound {
						want++
					}
				}
				if err != nil || got != want {
					t.Fatalf("factor %v: %s is %v, want %v of %v", factor, instance, got, want, observed)
				}
			}
		}
	}
}
