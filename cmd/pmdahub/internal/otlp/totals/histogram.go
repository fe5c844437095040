package totals

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/quota"
)

const (
	maxBounds = 1024
	// bucketBytes is the memory for a bucket, with its instance but for the name.
	bucketBytes = 150
)

// A Histogram is a series that adds up what all runs have observed. It has the bounds of
// them all. The zero Histogram has had no point.
type Histogram struct {
	Min, Max float64 // NaN if unknown

	bounds  []float64 // shared, so never changed
	buckets []counter[float64]
	sum     counter[float64]
	own     current[histogram.Reading]

	// recent is what the last push added to each bucket. It stands until expires.
	recent  []float64
	expires Time
}

// Observations are the value of a point.
type Observations struct {
	histogram.Reading // Its bounds are kept, and its counts are not.
	Min, Max          float64

	// Mirrored says that they are a server's, which count only once and reset with it.
	Mirrored bool

	room []float64
}

// Add takes a point of the series with that name. After an error no value has changed.
func (h *Histogram) Add(o *Observations, series string, runs *Runs[histogram.Reading], a *Arrival) error {
	first := h.own.keep == 0
	if o.Mirrored {
		return h.follow(o, series, a)
	}
	if err := h.widen(o.Bounds, series, a); err != nil {
		return err
	}
	added, over := o.Reading, a.firstSpread()
	if a.Delta {
		h.own.keep = max(h.own.keep, a.Now)
	} else {
		r, known := runs.find(&h.own, series, a)
		what, spread := runs.judge(&r, known, o.Count() < r.highest.Count(), a)
		switch over = spread; {
		case first:
		case what == ignore:
			return nil
		case what == baseline:
			added = histogram.Reading{}
		case what == increase:
			added = o.since(r.highest)
		}
		r.highest = o.copyTo(r.highest)
		if err := runs.store(&h.own, series, r, 8*len(o.Counts), a); err != nil {
			return err
		}
	}
	h.add(added, o, first, over, a)
	return nil
}

var errOtherRun = errors.New("another receiver sends the series under the same resource; enable a resource attribute that names each server")

// follow is Add for a server's histogram, which stays with one run until that has ended. The run's id is its start.
func (h *Histogram) follow(o *Observations, series string, a *Arrival) error {
	at, going := a.time()+a.sender.shift, a.Now < h.expires
	switch {
	case going && a.Start != h.own.id && a.Start < h.own.time && h.own.id < at:
		return errOtherRun
	case going && at < h.own.time:
		return nil
	}
	if err := h.widen(o.Bounds, series, a); err != nil {
		return err
	}
	added, first := o.Reading, !going || o.Count() < h.own.highest.Count()
	if first {
		clear(h.buckets)
		h.sum.set(0)
	} else {
		added = o.since(h.own.highest)
	}
	h.add(added, o, first, a.spread(span(h.own.time, at)), a)
	h.own.run, h.own.keep = run[histogram.Reading]{a.Start, at, o.copyTo(h.own.highest)}, a.Now
	h.Min, h.Max = o.Min, o.Max
	return nil
}

func (o *Observations) since(earlier histogram.Reading) histogram.Reading {
	added := o.Since(earlier, o.room)
	o.room = added.Counts
	return added
}

// copyTo returns a copy of o in the memory of old.
func (o *Observations) copyTo(old histogram.Reading) histogram.Reading {
	return histogram.Reading{Bounds: o.Bounds, Counts: append(old.Counts[:0], o.Counts...), Sum: o.Sum}
}

// widen adds the bounds that h lacks. What has been counted stays in the bucket above.
func (h *Histogram) widen(bounds []float64, series string, a *Arrival) error {
	if h.buckets != nil && slices.Equal(bounds, h.bounds) {
		return nil
	}
	var missing []float64
	for _, bound := range bounds {
		if _, known := slices.BinarySearch(h.bounds, bound); !known && len(h.bounds)+len(missing) < maxBounds {
			missing = append(missing, bound)
		}
	}
	if h.buckets != nil && len(missing) == 0 {
		return nil
	}
	if err := a.Quota.Take(BucketsSize(len(h.bounds)+len(missing)+1-len(h.buckets), series)); err != nil {
		return err
	}
	all := bounds
	if len(h.bounds) > 0 {
		all = slices.Sorted(slices.Values(append(missing, h.bounds...)))
	}
	buckets := make([]counter[float64], len(all)+1)
	for i, bucket := range h.buckets {
		buckets[bucketOf(h.bounds, i, all)] = bucket
	}
	h.bounds, h.buckets, h.recent = all, buckets, make([]float64, len(buckets))
	return nil
}

// BucketsSize returns what so many buckets of a series count as.
func BucketsSize(buckets int, series string) quota.Amount {
	return quota.Amount{quota.Series: buckets, quota.Bytes: buckets * (bucketBytes + len(series))}
}

// bucketOf returns the bucket among to that ends where the i'th of from does, or else next above.
func bucketOf(from []float64, i int, to []float64) int {
	switch {
	case i == len(from):
		return len(to)
	case i < len(to) && from[i] == to[i]:
		return i
	}
	i, _ = slices.BinarySearch(to, from[i])
	return i
}

func (h *Histogram) add(added histogram.Reading, o *Observations, first bool, over time.Duration, a *Arrival) {
	if first {
		h.Min, h.Max, over = o.Min, o.Max, 0
	}
	if math.IsNaN(h.Min) || o.Min < h.Min {
		h.Min = o.Min
	}
	if math.IsNaN(h.Max) || o.Max > h.Max {
		h.Max = o.Max
	}
	clear(h.recent)
	for i, count := range added.Counts {
		if count > 0 {
			bucket := bucketOf(added.Bounds, i, h.bounds)
			h.buckets[bucket].add(count, a, over)
			h.recent[bucket] += count
		}
	}
	h.sum.add(added.Sum, a, over)
	h.expires = a.Expires
}

// At returns the observations to serve, in the memory of room. Counts have fractions
// while they are being spread out.
func (h *Histogram) At(now Time, room []float64) histogram.Reading {
	room = slices.Grow(room[:0], len(h.buckets))
	for i := range h.buckets {
		room = append(room, h.buckets[i].at(now))
	}
	return histogram.Reading{Bounds: h.bounds, Counts: room, Sum: h.sum.at(now)}
}

// Recent returns the counts that the last push added, until the next is overdue. They
// are valid until then.
func (h *Histogram) Recent(now Time) []float64 {
	if !h.Going(now) {
		return nil
	}
	return h.recent
}

// Buckets returns the number of buckets, which is 0 until a point has been taken.
func (h *Histogram) Buckets() int { return len(h.buckets) }

// Going reports whether the sender of the last point has yet to go.
func (h *Histogram) Going(now Time) bool { return now < h.expires }

// Remove takes a point of a server's histogram that has no recorded value.
func (h *Histogram) Remove() { h.expires = removed }

// SilentSince reports whether h has had no point since a time.
func (h *Histogram) SilentSince(t Time) bool { return h.own.keep < t }
