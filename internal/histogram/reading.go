package histogram

import (
	"iter"
	"math"
	"slices"
	"strconv"
)

// A Reading is the observations of a histogram, up to one moment or between two.
// Readings share their slices, so those never change.
type Reading struct {
	Bounds []float64 // upper ones, ascending and finite
	Counts []float64 // in each bucket alone; one more than Bounds, for all above them
	Sum    float64
}

// FromSteps returns the reading that steps in ascending order describe. It shares
// like, the bounds of another reading, if its own are the same.
func FromSteps[N Number](steps []Step[N], sum float64, like []float64) Reading {
	var room [32]float64
	bounds, counts := room[:0], make([]float64, 1, len(steps)+1)
	below := 0.0
	for _, step := range steps {
		if count := float64(step.Value); count > below && !math.IsInf(count, 0) {
			counts[len(counts)-1] += count - below
			below = count
		}
		if finite := step.At-step.At == 0; finite && (len(bounds) == 0 || step.At > bounds[len(bounds)-1]) {
			bounds, counts = append(bounds, step.At), append(counts, 0)
		}
	}
	if !slices.Equal(bounds, like) {
		like = append([]float64(nil), bounds...)
	}
	return Reading{like, counts, sum}
}

// Count returns the number of observations.
func (r Reading) Count() (n float64) {
	for _, count := range r.Counts {
		n += count
	}
	return n
}

// Quantile returns the value below which the fraction q of the observations lie, if
// there are any. As in Prometheus, they are spread evenly within a bucket, the first
// bucket begins at 0 if it ends above that, and the last bound stands for all beyond it.
func (r Reading) Quantile(q float64) (float64, bool) {
	rank := q * r.Count()
	if rank <= 0 || len(r.Bounds) == 0 {
		return 0, false
	}
	for i, upper := range r.Bounds {
		if count := r.Counts[i]; rank <= count {
			lower := r.lower(i)
			return lower + (upper-lower)*(rank/count), true
		}
		rank -= r.Counts[i]
	}
	return r.Bounds[len(r.Bounds)-1], true
}

func (r Reading) lower(bucket int) float64 {
	if bucket == 0 {
		return min(0, r.Bounds[0])
	}
	return r.Bounds[bucket-1]
}

// spreadOver adds the observations of r to counts, which has other bounds. Each
// bucket is shared out by the assumptions of Quantile.
func (r Reading) spreadOver(bounds, counts []float64) {
	if slices.Equal(r.Bounds, bounds) {
		for i, count := range r.Counts {
			counts[i] += count
		}
		return
	}
	above := len(bounds) // the bucket just above the last bound of r
	for i, upper := range r.Bounds {
		at, exact := slices.BinarySearch(bounds, upper)
		if above = at; exact {
			above++
		}
		lower, left := r.lower(i), r.Counts[i]
		for ; left > 0 && at > 0 && bounds[at-1] > lower; at-- {
			below := r.Counts[i] * (bounds[at-1] - lower) / (upper - lower)
			counts[at], left = counts[at]+left-below, below
		}
		counts[at] += left
	}
	if len(r.Counts) > 0 {
		counts[above] += r.Counts[len(r.Bounds)]
	}
}

// Since returns what was observed after earlier, in the memory of room. If a count
// has fallen the histogram began again, and all of r is new.
func (r Reading) Since(earlier Reading, room []float64) Reading {
	const rounding = 0.5
	counts := slices.Grow(room[:0], len(r.Counts))[:len(r.Counts)]
	clear(counts)
	earlier.spreadOver(r.Bounds, counts)
	total, sameBounds := r.Count()-earlier.Count(), slices.Equal(r.Bounds, earlier.Bounds)
	var upToHere, given float64
	for i := range counts {
		if upToHere += r.Counts[i] - counts[i]; total < -rounding || sameBounds && upToHere < -rounding {
			return Reading{r.Bounds, append(counts[:0], r.Counts...), r.Sum}
		}
		counts[i] = max(0, min(upToHere, total)-given)
		given += counts[i]
	}
	return Reading{r.Bounds, counts, r.Sum - earlier.Sum}
}

// Whole rounds a count, which has a fraction if it was shared out.
func Whole(count float64) uint64 { return uint64(min(count+0.5, math.MaxInt64)) }

// Ranges yields the name and the count of each bucket.
func (r Reading) Ranges() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for i, count := range r.Counts {
			if !yield(string(AppendRange(nil, r.Bounds, i)), Whole(count)) {
				return
			}
		}
	}
}

// AppendRange appends the name of a bucket: "LOW-HIGH". PCP's Grafana plugin takes all
// after a name's first hyphen, other than a leading one, for the upper bound. So
// numbers have no exponent.
func AppendRange(dst []byte, bounds []float64, bucket int) []byte {
	if bucket == 0 {
		dst = append(dst, "-inf"...)
	} else {
		dst = strconv.AppendFloat(dst, bounds[bucket-1], 'f', -1, 64)
	}
	if bucket == len(bounds) {
		return append(dst, "-inf"...)
	}
	return strconv.AppendFloat(append(dst, '-'), bounds[bucket], 'f', -1, 64)
}
