package histogram

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
)

var p50, p99, allP50, allP99 = Parts[0], Parts[2], Parts[3], Parts[5]

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*max(1, math.Abs(b)) }

func series(name string, bounds []float64, counts ...float64) Series {
	return Series{Name: name, Reading: Reading{bounds, counts, 0}}
}

func at(seconds float64) time.Time { return time.Unix(0, int64(seconds*1e9)) }

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		r       Reading
		q, want float64
	}{
		{Reading{[]float64{0.1, 1, 2}, []float64{180, 0, 20, 0}, 0}, 0.99, 1.9},
		{Reading{[]float64{0.1, 1, 2}, []float64{180, 0, 20, 0}, 0}, 0.9, 0.1},
		{Reading{[]float64{4}, []float64{2, 0}, 0}, 0.5, 2},
		{Reading{[]float64{4}, []float64{1, 9}, 0}, 0.5, 4},
		{Reading{[]float64{-4, -2}, []float64{6, 4, 0}, 0}, 0.5, -4},
		{Reading{[]float64{-4, -2}, []float64{0, 4, 0}, 0}, 0.5, -3},
	} {
		if got, ok := c.r.Quantile(c.q); !ok || !near(got, c.want) {
			t.Errorf("%v of %v is %v, %t, want %v", c.q, c.r, got, ok, c.want)
		}
	}
	for _, r := range []Reading{{}, {[]float64{1}, []float64{0, 0}, 0}, {nil, []float64{5}, 0}} {
		if got, ok := r.Quantile(0.5); ok {
			t.Errorf("%v has the median %v", r, got)
		}
	}
}

func TestEachClientHasItsOwnWindow(t *testing.T) {
	var s Summary
	a, b, late := client.New(t.Context(), 1, nil), client.New(t.Context(), 2, nil), client.New(t.Context(), 3, nil)
	for i, step := range []struct {
		client    *client.Client
		part      Part
		seconds   float64
		low, high float64 // the counts up to 10 and up to 20
		want      string
	}{
		{a, p50, 0, 2, 0, "5 true"},
		{b, p50, 1, 2, 0, "5 true"},
		{a, p50, 2, 2, 0, "0 false"},
		{a, p50, 3, 2, 2, "15 true"},
		{a, p99, 3, 2, 2, "19.8 true"}, // Another part has another window.
		{b, p50, 4, 4, 2, "10 true"},
		{a, p50, 61, 4, 4, "10 true"},
		{late, p50, 62, 4, 8, "13.75 true"}, // since the reading at 0
		{a, p50, 63, 1, 0, "5 true"},        // The histogram has begun again.
	} {
		v := s.View(step.client, at(step.seconds), []Series{series("x", []float64{10, 20}, step.low, step.high, 0)})
		value, ok := v.Percentile(step.part, 0)
		if got := fmt.Sprintf("%.6g %t", value, ok); got != step.want {
			t.Errorf("step %d: %s, want %s", i, got, step.want)
		}
	}
}

func TestIdleCountsStandIn(t *testing.T) {
	var s Summary
	c, one := client.New(t.Context(), 1, nil), series("x", []float64{10, 20}, 8, 0, 0)
	one.Idle = []float64{0, 2, 0}
	for i, want := range []float64{5, 15} {
		if got, _ := s.View(c, at(float64(i)), []Series{one}).AllPercentile(allP50); got != want {
			t.Errorf("fetch %d: %v, want %v", i, got, want)
		}
	}
}

func TestManyClientsShareFewReadingsAndSpareASlowOne(t *testing.T) {
	var s Summary
	logger, quick := client.New(t.Context(), 0, nil), make([]*client.Client, 500)
	for i := range quick {
		quick[i] = client.New(t.Context(), i+1, nil)
	}
	view := func(c *client.Client, seconds, low, high float64) *View {
		return s.View(c, at(seconds), []Series{series("x", []float64{10, 20}, low, high, 0)})
	}
	view(logger, 0, 1000, 0).Percentile(p50, 0)
	for n := range 5 * len(quick) {
		if _, ok := view(quick[n%len(quick)], 1+float64(n)/500, 1000, float64(n+1)).Percentile(p50, 0); !ok {
			t.Fatalf("fetch %d has no value", n)
		}
	}
	kept := map[*snapshot]bool{}
	for snapshot := range maps.Values(s.windows.last) {
		kept[snapshot] = true
	}
	if got, _ := view(logger, 10, 1000, 2500).Percentile(p50, 0); got != 15 || len(kept) > maxSnapshots+1 {
		t.Errorf("the slow client has %v, and %d readings are kept", got, len(kept))
	}
}

func TestDifferentBoundsGiveARightTotal(t *testing.T) {
	v := new(Summary).View(nil, at(0), []Series{series("a", []float64{1, 2}, 0, 100, 0), series("b", []float64{1.5, 4}, 0, 100, 0)})
	if got := fmt.Sprint(maps.Collect(v.Total().Ranges())); got != "map[-inf-1:0 1-1.5:0 1.5-2:100 2-4:100 4-inf:0]" {
		t.Errorf("the buckets are %s", got)
	}
	// Up to 1.5 there are 50 observations, and 140 for each unit from there to 2.
	if got, _ := v.AllPercentile(allP50); !near(got, 1.5+50.0/140) {
		t.Errorf("the median is %v", got)
	}
	if got, _ := v.AllPercentile(allP99); !near(got, 3.95) {
		t.Errorf("the 99th percentile is %v", got)
	}
}

// Series come, go, return and begin again, with bounds of their own.
func TestTotalsCountEachObservationOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var s Summary
	buckets, observed := make([]*Buckets, 8), 0.0
	last := map[string]uint64{}
	for round := range 500 {
		var now []Series
		for _, i := range random.Perm(len(buckets))[:random.IntN(len(buckets))] {
			n := random.IntN(4)
			if b := buckets[i]; b == nil || b.Read().Count() > 5 && random.IntN(10) == 0 {
				buckets[i] = New([]float64{float64(random.IntN(5)), float64(5 + random.IntN(5))})
			}
			for range n {
				buckets[i].Observe(float64(random.IntN(12)))
			}
			observed += float64(n)
			now = append(now, Series{Name: strconv.Itoa(i), Reading: buckets[i].Read()})
		}
		total := s.View(nil, at(float64(round)), now).Total()
		if total.Count() != observed || !slices.IsSorted(total.Bounds) {
			t.Fatalf("round %d: %v, want %v in all", round, total, observed)
		}
		for name, count := range total.Ranges() {
			if count < last[name] {
				t.Fatalf("round %d: %s fell from %d to %d", round, name, last[name], count)
			}
			last[name] = count
		}
	}
}

// An exponential histogram lists only the buckets in use, so its bounds change as it fills.
func TestWindowOverGrowingBounds(t *testing.T) {
	read := func(buckets ...Bucket[uint64]) Reading {
		return FromSteps(Exponential[uint64]{Positive: buckets}.Steps(), 0, nil)
	}
	recent := read(Bucket[uint64]{1, 50}, Bucket[uint64]{4, 2}, Bucket[uint64]{9, 7}).Since(read(Bucket[uint64]{1, 50}, Bucket[uint64]{9, 7}), nil)
	if got, _ := recent.Quantile(0.5); got != 12 || recent.Count() != 2 {
		t.Errorf("the median of %v is %v", recent, got)
	}
}

func FuzzReadings(f *testing.F) {
	f.Add(1.0, 2.0, 3.0, 4.0, 5.0, 6.0)
	f.Add(math.Inf(-1), math.NaN(), 0.0, -1.0, math.Inf(1), math.Inf(1))
	f.Fuzz(func(t *testing.T, a, b, c, x, y, z float64) {
		var s Summary
		count := 0.0
		for i, steps := range [][]Step[float64]{{{a, x}, {b, y}}, {{c, y}, {a, z}, {b, x}}, nil} {
			v := s.View(nil, at(float64(i)), []Series{{Reading: FromSteps(steps, x, nil)}})
			v.AllPercentile(allP99)
			if now := v.Total().Count(); now < count*(1-1e-9) {
				t.Errorf("the total fell from %v to %v", count, now)
			} else {
				count = now
			}
		}
	})
}

func TestManySeriesThatAreAllMissingForAWhileCountOnce(t *testing.T) {
	var s Summary
	all := make([]Series, 2*maxGone)
	for i := range all {
		all[i] = series(strconv.Itoa(i), nil, 1)
	}
	for round, now := range [][]Series{all, nil, nil, all} {
		if got := s.View(nil, at(float64(round)), now).Total().Count(); got != float64(len(all)) {
			t.Errorf("round %d: %v observations", round, got)
		}
	}
}

func TestZerosAreNotSpreadDownToANegativeBucket(t *testing.T) {
	for _, threshold := range []float64{0, 0x1p-128, 0.001} {
		e := Exponential[uint64]{Negative: []Bucket[uint64]{{7, 1}}, ZeroThreshold: threshold, ZeroCount: 99}
		if got, _ := FromSteps(e.Steps(), 0, nil).Quantile(0.5); math.Abs(got) > threshold+1e-30 {
			t.Errorf("with the threshold %v the median is %v", threshold, got)
		}
	}
}
