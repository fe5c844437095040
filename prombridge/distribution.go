package prombridge

import (
	"cmp"
	"math"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda/internal/histogram"
)

type step = histogram.Step[float64]

func quantiles(steps []step, s *dto.Summary) []step {
	for _, q := range s.GetQuantile() {
		steps = append(steps, step{At: q.GetQuantile(), Value: q.GetValue()})
	}
	return steps
}

func sampleCount(h *dto.Histogram) float64 {
	return cmp.Or(h.GetSampleCountFloat(), float64(h.GetSampleCount()))
}

// buckets prefers classic buckets to native ones, as their bounds are fixed.
func buckets(steps []step, h *dto.Histogram) []step {
	for _, b := range h.GetBucket() {
		if !math.IsInf(b.GetUpperBound(), 1) {
			count := cmp.Or(b.GetCumulativeCountFloat(), float64(b.GetCumulativeCount()))
			steps = append(steps, step{At: b.GetUpperBound(), Value: count})
		}
	}
	if len(steps) > 0 {
		return append(steps, step{At: math.Inf(1), Value: sampleCount(h)})
	}
	return histogram.Exponential[float64]{
		Scale:         h.GetSchema(),
		Positive:      nativeBuckets(h.GetPositiveSpan(), h.GetPositiveDelta(), h.GetPositiveCount()),
		Negative:      nativeBuckets(h.GetNegativeSpan(), h.GetNegativeDelta(), h.GetNegativeCount()),
		ZeroThreshold: h.GetZeroThreshold(),
		ZeroCount:     cmp.Or(h.GetZeroCountFloat(), float64(h.GetZeroCount())),
		Count:         sampleCount(h),
	}.Steps()
}

// nativeBuckets unpacks one side of a native histogram, which has either the
// differences between whole counts or else fractional counts.
func nativeBuckets(spans []*dto.BucketSpan, deltas []int64, counts []float64) []histogram.Bucket[float64] {
	if len(deltas) > 0 {
		counts = make([]float64, len(deltas))
		var count int64
		for i, delta := range deltas {
			count += delta
			counts[i] = float64(count)
		}
	}
	out := make([]histogram.Bucket[float64], 0, len(counts))
	var index int64
	for _, span := range spans {
		index += int64(span.GetOffset())
		for range min(int64(span.GetLength()), int64(len(counts)-len(out))) {
			out = append(out, histogram.Bucket[float64]{Index: index, Count: counts[len(out)]})
			index++
		}
	}
	return out
}
