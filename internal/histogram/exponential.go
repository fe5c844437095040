package histogram

import (
	"math"
	"slices"
)

// finestScale gives eight buckets to a doubling. An OpenTelemetry histogram
// starts at a million and coarsens as it fills, which would make and drop
// instances at every turn.
const finestScale = 3

// nearZero is the least distance from 0 of the zero bucket's lower bound. Without that
// bound, a percentile would spread the zeros down to the nearest negative bucket.
const nearZero = 0x1p-128

// eighths holds 2^(i/8). math.Exp2 may differ between platforms in the last
// bit, which would show in the names of instances.
var eighths = [1 << finestScale]float64{
	1, 1.0905077326652577, 1.189207115002721, 1.2968395546510096,
	1.4142135623730951, 1.5422108254079407, 1.681792830507429, 1.8340080864093424,
}

// An Exponential is a histogram whose buckets grow by a factor of 2^(2^-Scale).
type Exponential[N Number] struct {
	Scale int32

	// Positive and Negative are in ascending order of Index.
	Positive, Negative []Bucket[N]

	ZeroThreshold float64
	ZeroCount     N

	// Count includes observations that are in no bucket, such as NaN.
	Count N
}

// A Bucket counts the magnitudes above factor^(Index-1), up to factor^Index.
type Bucket[N Number] struct {
	Index int64
	Count N
}

// Steps returns the cumulative count at both bounds of each bucket in use, and
// at infinity. Each is exactly the count of observations up to its bound, so it
// keeps growing when the scale or the zero threshold changes.
func (e Exponential[N]) Steps() []Step[N] {
	var steps []Step[N]
	var total N
	mark := func(bound float64) {
		switch last := len(steps) - 1; {
		case math.IsInf(bound, 0):
		case -e.ZeroThreshold <= bound && bound < e.ZeroThreshold:
			// The zero bucket does not say on which side of the bound its observations lie.
		case last >= 0 && bound <= steps[last].At:
			steps[last].Value = total
		default:
			steps = append(steps, Step[N]{bound, total})
		}
	}
	add := func(lower, upper float64, count N) {
		if count == 0 {
			return
		}
		if len(steps) == 0 || lower > steps[len(steps)-1].At {
			mark(lower)
		}
		total += count
		mark(upper)
	}
	for _, b := range slices.Backward(e.Negative) {
		lower, upper := e.bounds(b.Index)
		// A negative bucket holds its lower bound, and not its upper one.
		add(math.Nextafter(-upper, math.Inf(-1)), math.Nextafter(-lower, math.Inf(-1)), b.Count)
	}
	if len(e.Negative) > 0 && e.ZeroCount > 0 {
		mark(math.Nextafter(-max(e.ZeroThreshold, nearZero), math.Inf(-1)))
	}
	add(e.ZeroThreshold, e.ZeroThreshold, e.ZeroCount)
	for _, b := range e.Positive {
		lower, upper := e.bounds(b.Index)
		add(lower, upper, b.Count)
	}
	return append(steps, Step[N]{math.Inf(1), max(total, e.Count)})
}

// bounds returns the bounds of the served bucket that holds the one at index.
func (e Exponential[N]) bounds(index int64) (lower, upper float64) {
	excess := int64(e.Scale) - finestScale
	if excess >= 0 {
		below := (index - 1) >> excess
		return power(below), power(below + 1)
	}
	width := int64(1) << min(-excess, 16)
	return power((index - 1) * width), power(index * width)
}

// power returns 2^(n/8).
func power(n int64) float64 {
	const beyondRange = 1 << 12
	exponent := min(max(n>>finestScale, -beyondRange), beyondRange)
	return math.Ldexp(eighths[n&(1<<finestScale-1)], int(exponent))
}
