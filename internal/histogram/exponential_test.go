package histogram

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func bucketsOf(magnitudes []float64, scale int32) (buckets []Bucket[uint64]) {
	counts := map[int64]uint64{}
	for _, v := range magnitudes {
		counts[int64(math.Ceil(math.Ldexp(math.Log2(v), int(scale))))]++
	}
	for _, index := range slices.Sorted(maps.Keys(counts)) {
		buckets = append(buckets, Bucket[uint64]{index, counts[index]})
	}
	return buckets
}

// At every scale, each step counts exactly the observations up to its bound.
// That is what keeps an instance a counter when the scale changes.
func TestExponentialStepsCountTheObservations(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	draw := func() []float64 {
		magnitudes := make([]float64, random.IntN(60))
		for i := range magnitudes {
			magnitudes[i] = math.Exp(random.NormFloat64() * 3)
		}
		return magnitudes
	}
	for range 20 {
		positive, negative, zeros := draw(), draw(), random.IntN(3)
		all := append(make([]float64, zeros), positive...)
		for _, v := range negative {
			all = append(all, -v)
		}
		slices.Sort(all)
		for scale := int32(-10); scale <= 20; scale++ {
			steps := Exponential[uint64]{
				Scale: scale, Positive: bucketsOf(positive, scale), Negative: bucketsOf(negative, scale),
				ZeroCount: uint64(zeros), Count: uint64(len(all)),
			}.Steps()
			for i, step := range steps {
				want, _ := slices.BinarySearch(all, math.Nextafter(step.At, math.Inf(1)))
				if step.Value != uint64(want) || i > 0 && step.At <= steps[i-1].At {
					t.Fatalf("scale %d: step %d of %v should count %d", scale, i, steps, want)
				}
			}
		}
	}
}

func TestExponentialOutOfRange(t *testing.T) {
	t.Parallel()
	far := []Bucket[uint64]{{math.MinInt32, 1}, {math.MaxInt32, 2}}
	for _, scale := range []int32{math.MinInt32, -10, 0, 20, math.MaxInt32} {
		steps := Exponential[uint64]{Scale: scale, Positive: far, Negative: far}.Steps()
		for i := 1; i < len(steps); i++ {
			if steps[i].At <= steps[i-1].At || steps[i].Value < steps[i-1].Value {
				t.Errorf("scale %d: %v is out of order", scale, steps)
			}
		}
		if last := steps[len(steps)-1]; last != (Step[uint64]{math.Inf(1), 6}) {
			t.Errorf("scale %d: the last step is %v", scale, last)
		}
	}
}

func TestEighths(t *testing.T) {
	t.Parallel()
	for i, v := range eighths {
		if want := math.Exp2(float64(i) / 8); math.Abs(v-want) > 1e-15 {
			t.Errorf("eighths[%d] = %v, want %v", i, v, want)
		}
	}
}
