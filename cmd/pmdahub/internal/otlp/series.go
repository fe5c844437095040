package otlp

import (
	"errors"
	"time"
)

var (
	errOlder     = errors.New("a newer point has arrived already")
	errCounted   = errors.New("the point's interval has been counted already")
	errTwice     = errors.New("the request has a series twice for one time")
	errNoTime    = errors.New("a delta has no time, so a retry could not be told from a new point")
	errTwoStarts = errors.New("a process that started later sends the same series; give each its own service.instance.id")
)

// An interval runs between two times by a sender's clock. A start of 0 is unknown.
type interval struct{ start, end uint64 }

func intervalOf(pt point) interval {
	return interval{pt.GetStartTimeUnixNano(), pt.GetTimeUnixNano()}
}

// A series is the latest value for one set of attributes. Its sender's lock guards it.
type series struct {
	key string
	timeline
	updated time.Duration // since the hub started

	// A number's bits are those of an int64 or a float64, as its stream says.
	bits         uint64
	distribution *distribution

	// removed says that the latest point had no recorded value. The series stays
	// for a while so that an older point cannot bring it back.
	removed bool

	push uint32 // the number of the last push that had it
}

// A timeline says which times the value of a series stands for.
type timeline struct {
	covered interval

	// gap is the latest part of covered for which no delta has arrived. A request
	// that was overtaken may still fill it.
	gap interval
}

// withLatest returns t after a point that replaces the value. With counts, the
// value is a total since its start.
func (t timeline) withLatest(at interval, counts bool) (timeline, error) {
	switch {
	case at.end < t.covered.end:
		return t, errOlder
	case counts && at.start != 0 && at.start < t.covered.start:
		return t, errTwoStarts
	}
	return timeline{covered: at}, nil
}

// lacks reports whether at lies within the gap.
func (t timeline) lacks(at interval) bool {
	return at.start != 0 && t.gap.start <= at.start && at.start < at.end && at.end <= t.gap.end
}

// withDelta returns t after a point that adds to the value.
func (t timeline) withDelta(at interval) (timeline, error) {
	switch {
	case t.covered.end == 0:
		t.covered = at
	case at.end > t.covered.end:
		if at.start > t.covered.end {
			t.gap = interval{t.covered.end, at.start}
		}
		t.covered.end = at.end
	case at.start != 0 && at.start < at.end && at.end <= t.covered.start:
		t.gap, t.covered.start = interval{at.end, t.covered.start}, at.start
	case t.lacks(at) && at.end == t.gap.end:
		t.gap.end = at.start
	case t.lacks(at):
		t.gap.start = at.end
	default:
		return t, errCounted
	}
	return t, nil
}
