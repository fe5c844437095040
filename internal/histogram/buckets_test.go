package histogram

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestOddBoundsAndValues(t *testing.T) {
	b := New([]float64{1e21, math.NaN(), 1e-7, -2, math.Inf(1), 1e-7})
	for _, v := range []float64{math.NaN(), math.Inf(-1), math.Inf(1), -2, 0, 5} {
		b.Observe(v)
	}
	const want = "[-inf--2 -2-0.0000001 0.0000001-1000000000000000000000 1000000000000000000000-inf] {[-2 1e-07 1e+21] [2 1 1 1] 3}"
	if got := fmt.Sprint(b.Names(""), b.Read()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := b.Names("a::")[0]; got != "a::-inf--2" {
		t.Errorf("in a row, got %s", got)
	}
}

func TestEachValueFindsItsBucket(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for size := 1; size < 200; size++ {
		bounds := make([]float64, size)
		for i := range bounds {
			bounds[i] = float64(rng.IntN(400))
		}
		b := New(bounds)
		for v := -1.0; v <= 400; v += 0.5 {
			if want, _ := slices.BinarySearch(b.bounds, v); b.find(v) != want {
				t.Fatalf("%v is in bucket %d of %v, want %d", v, b.find(v), b.bounds, want)
			}
		}
	}
}

func TestConcurrentObservationsAllCount(t *testing.T) {
	b := New([]float64{1})
	var observers sync.WaitGroup
	for range 4 {
		observers.Go(func() {
			for i := range 5000 {
				b.Observe(float64(1 + i%2))
			}
		})
	}
	observers.Wait()
	if got := fmt.Sprint(b.Read()); got != "{[1] [10000 10000] 30000}" {
		t.Errorf("got %s", got)
	}
}
