package histogram

import (
	"math"
	"slices"
	"strconv"
	"sync/atomic"
)

// defaultBounds suit times in seconds, from a cached reply to a slow query.
var defaultBounds = []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

// Buckets are the counts of one histogram. They are safe for concurrent use, and take no lock.
type Buckets struct {
	bounds []float64       // ascending and finite
	counts []atomic.Uint64 // one for each bound, and one for what is above them all
	names  atomic.Pointer[names]
	serial string // differs from that of all other Buckets

	_   [64]byte      // keeps writes to sum out of the cache line of the fields above
	sum atomic.Uint64 // the bits of a float64
}

var lastSerial atomic.Uint64

// New returns empty buckets with the finite numbers among bounds, in any order,
// as their upper bounds. Without bounds it uses the default ones.
func New(bounds []float64) *Buckets {
	if len(bounds) == 0 {
		bounds = defaultBounds
	} else {
		bounds = slices.DeleteFunc(slices.Clone(bounds), func(b float64) bool { return math.IsNaN(b) || math.IsInf(b, 0) })
		slices.Sort(bounds)
		bounds = slices.Compact(bounds)
	}
	return &Buckets{bounds: bounds, counts: make([]atomic.Uint64, len(bounds)+1), serial: strconv.FormatUint(lastSerial.Add(1), 10)}
}

// Observe counts v in the first bucket whose bound is not below it. NaN is
// ignored, and an infinity is left out of the sum, which it would spoil for good.
func (b *Buckets) Observe(v float64) {
	if math.IsNaN(v) {
		return
	}
	b.counts[b.find(v)].Add(1)
	for !math.IsInf(v, 0) {
		old := b.sum.Load()
		if b.sum.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+v)) {
			return
		}
	}
}

// find halves a long list, and scans a short one, which is quicker.
func (b *Buckets) find(v float64) int {
	first, rest := 0, b.bounds
	for len(rest) > 32 {
		if half := len(rest) / 2; rest[half] < v {
			first, rest = first+half, rest[half:]
		} else {
			rest = rest[:half]
		}
	}
	for i, bound := range rest {
		if v <= bound {
			return first + i
		}
	}
	return first + len(rest)
}

// Read returns the observations so far. One that is being made may be missing from the sum.
func (b *Buckets) Read() Reading {
	r := Reading{b.bounds, make([]float64, len(b.counts)), math.Float64frombits(b.sum.Load())}
	for i := range b.counts {
		r.Counts[i] = float64(b.counts[i].Load())
	}
	return r
}

// Series is Read for a [Summary]. The name is that of b and not of its row, so a row
// that is deleted and made again between two readings is known to have begun again.
func (b *Buckets) Series() Series { return Series{Name: b.serial, Reading: b.Read()} }

type names struct {
	prefix string
	all    []string
}

// Names returns the instance name of each bucket: its range, after prefix. The caller
// must not change them.
func (b *Buckets) Names(prefix string) []string {
	if known := b.names.Load(); known != nil && known.prefix == prefix {
		return known.all
	}
	all := make([]string, len(b.counts))
	for i := range all {
		all[i] = string(AppendRange([]byte(prefix), b.bounds, i))
	}
	b.names.Store(&names{prefix, all})
	return all
}
