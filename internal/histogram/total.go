package histogram

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// maxBounds limits the buckets of a total. Beyond it, an observation is counted
	// at the next bound above its own.
	maxBounds = 1024

	// A series that has gone is remembered for a while, so that it is not counted
	// twice if it was only missing from a reading.
	rememberGone = time.Hour
	maxGone      = 10_000 // beyond the most series that there have been at once
)

// A total adds up what the series of a histogram observe from reading to reading.
type total struct {
	Reading
	last *snapshot
	gone map[string]goneSeries
	most int // series in one snapshot
}

type goneSeries struct {
	Reading
	at time.Time
}

// update brings the total up to now, unless it is there already.
func (t *total) update(now *snapshot) Reading {
	if t.last == now || t.last != nil && now.at.Before(t.last.at) {
		return t.Reading
	}
	if t.last == nil {
		t.Counts, t.gone = []float64{0}, map[string]goneSeries{}
	}
	t.Counts = slices.Clone(t.Counts) // Earlier requests may still be reading them.
	var increase Reading
	for i, s := range now.series {
		earlier := t.last.find(s.Name, i)
		if earlier.Counts == nil {
			earlier = t.gone[s.Name].Reading
			delete(t.gone, s.Name)
		}
		increase = s.Since(earlier, increase.Counts)
		t.add(increase)
	}
	t.noteGone(now)
	t.last = now
	return t.Reading
}

// add counts each observation in the bucket that ends where its own does. So counts stay
// whole, and none is ever put below the value that was observed.
func (t *total) add(r Reading) {
	if !math.IsNaN(r.Sum) && !math.IsInf(r.Sum, 0) {
		t.Sum += r.Sum
	}
	if slices.Equal(r.Bounds, t.Bounds) {
		r.spreadOver(t.Bounds, t.Counts)
		return
	}
	for i, upper := range r.Bounds {
		at, known := slices.BinarySearch(t.Bounds, upper)
		if !known && len(t.Bounds) < maxBounds {
			t.Bounds, t.Counts = slices.Insert(slices.Clip(t.Bounds), at, upper), slices.Insert(t.Counts, at, 0)
		}
		t.Counts[at] += r.Counts[i]
	}
	t.Counts[len(t.Bounds)] += r.Counts[len(r.Bounds)]
}

func (t *total) noteGone(now *snapshot) {
	if t.last == nil {
		return
	}
	if t.most = max(t.most, len(t.last.series)); len(t.gone) > t.most+maxGone {
		clear(t.gone)
	}
	maps.DeleteFunc(t.gone, func(_ string, s goneSeries) bool { return now.at.Sub(s.at) > rememberGone })
	for i, s := range t.last.series {
		if now.find(s.Name, i).Counts == nil {
			t.gone[s.Name] = goneSeries{s.Reading, now.at}
		}
	}
}
