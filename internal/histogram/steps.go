package histogram

import "math"

// Number is the set of types that counts have.
type Number interface{ int64 | uint64 | float64 }

// A Step is a bucket's upper bound with the count up to there, or a quantile
// with its value.
type Step[N Number] struct {
	At    float64
	Value N
}

// Accumulate appends the steps for the counts of single buckets. A count beyond the
// last of the upper bounds reaches to infinity, as do those of all observations
// that are in no bucket.
func Accumulate(steps []Step[uint64], bounds []float64, counts []uint64, all uint64) []Step[uint64] {
	var total uint64
	for i, count := range counts {
		total += count
		if i < len(bounds) && !math.IsInf(bounds[i], 1) {
			steps = append(steps, Step[uint64]{bounds[i], total})
		}
	}
	return append(steps, Step[uint64]{math.Inf(1), max(total, all)})
}
