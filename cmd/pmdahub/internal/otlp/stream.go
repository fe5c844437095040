package otlp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/bridge/otel"
	"github.com/pmdago/pmda/pcp"
)

var (
	errNoValue  = errors.New("a point has no value")
	errBadDelta = errors.New("a delta is not finite, or would make a counter fall")
	errTwoKinds = errors.New("it is sent in both temporalities")
	errFull     = fmt.Errorf("over the limit of %d series for a service, %d for a user or %d for the hub", maxServiceWeight, maxUserWeight, maxTotalWeight)
)

// A stream holds the series of one instrument. Its sender's lock guards it.
type stream struct {
	id    streamID
	scope otel.Scope
	delta bool
	form  form

	series []*series // in the order of their arrival, which makes fetches quick
	byKey  map[string]*series
	last   uint64 // the latest time of a point
}

// A form is what may change in the metrics that a stream is served as.
type form struct {
	integer bool
	parts   otel.Parts
}

func newStream(b *batch) *stream {
	st := &stream{id: b.id, scope: b.scope, delta: b.delta, byKey: make(map[string]*series)}
	for _, pt := range b.points {
		if number, ok := pt.(*metricspb.NumberDataPoint); ok && number.GetValue() != nil {
			_, st.form.integer = number.GetValue().(*metricspb.NumberDataPoint_AsInt)
			break
		}
	}
	return st
}

// weight leaves out the stream's series.
func (id streamID) weight() int {
	return streamWeight + (len(id.name)+len(id.description)+len(id.unit)+2*len(id.scope))/bytesPerWeight
}

// weightOf counts each value of s, and the attributes that each one's instance may have.
func (st *stream) weightOf(s *series) int {
	return (1 + s.distribution.weight()) * (1 + len(s.key)/bytesPerWeight + len(st.id.scope)/bytesPerWeight)
}

// An intake is what taking in the points of one push needs.
type intake struct {
	keys    keyMaker
	room    *budget
	push    uint32        // its number
	now     time.Duration // since the hub started
	arrived uint64        // stands in for the time of a point that has none
}

// take applies one point, or else changes no value.
func (st *stream) take(pt point, delta bool, in *intake) error {
	if delta != st.delta {
		return errTwoKinds
	}
	key, err := in.keys.of(pt.GetAttributes())
	if err != nil {
		return err
	}
	var next series
	old, oldWeight := st.byKey[string(key)], 0
	if old != nil {
		next, oldWeight = *old, st.weightOf(old)
	}
	at := intervalOf(pt)
	switch {
	case removes(pt) && len(st.series) == 0:
		return nil // A stream begins with a value, which gives it its type.
	case st.delta && at.end == 0:
		return errNoTime
	case next.push == in.push && (at.end == next.covered.end || at.end == 0):
		return errTwice
	case st.delta && at.end == next.covered.end && !removes(pt):
		return nil // The request is a retry.
	case at.end == 0:
		at.end = in.arrived
	}
	if err := st.advance(&next, pt, at); err != nil {
		return err
	}
	if next.updated, next.push = in.now, in.push; old == nil {
		next.key = string(key)
	}
	if !in.room.take(st.weightOf(&next) - oldWeight) {
		return errFull
	}
	if old == nil {
		old = new(series)
		st.series, st.byKey[next.key] = append(st.series, old), old
	}
	*old, st.last = next, max(st.last, at.end)
	return nil
}

func removes(pt point) bool {
	return pt.GetFlags()&uint32(metricspb.DataPointFlags_DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK) != 0
}

// advance applies a point to s, which is a copy.
func (st *stream) advance(s *series, pt point, at interval) (err error) {
	switch s.removed = removes(pt); {
	case s.removed:
		s.timeline, err = s.withLatest(interval{s.covered.start, at.end}, false)
	case st.delta:
		s.timeline, err = s.withDelta(at)
	default:
		s.timeline, err = s.withLatest(at, st.id.kind != otel.Gauge)
	}
	if err != nil {
		return err
	}
	if s.removed || !st.delta {
		s.bits, s.distribution = 0, nil
	}
	if s.removed {
		return nil
	}
	if number, ok := pt.(*metricspb.NumberDataPoint); ok {
		return st.addNumber(s, number)
	}
	d, err := readDistribution(pt)
	if err != nil {
		return err
	}
	if st.delta && !finite(d.sum) {
		return errBadDelta
	}
	s.distribution = s.distribution.plus(d)
	var p otel.Point
	s.distribution.fill(&p)
	st.form.parts.Add(&p)
	return nil
}

// addNumber adds the value of a point to that of s. Python's SDK sends an integer
// or a double by what it was given, so a stream may have both. It has integers
// until a value is not one.
func (st *stream) addNumber(s *series, pt *metricspb.NumberDataPoint) error {
	whole, f, isWhole := pt.GetAsInt(), pt.GetAsDouble(), true
	switch pt.GetValue().(type) {
	case *metricspb.NumberDataPoint_AsInt:
		f = float64(whole)
	case *metricspb.NumberDataPoint_AsDouble:
		whole, isWhole = int64(f), f == math.Trunc(f) && math.Abs(f) < 1<<63
	default:
		return errNoValue
	}
	if st.delta && (!finite(f) || f < 0 && st.id.kind == otel.Counter) {
		return errBadDelta
	}
	if st.form.integer && !isWhole {
		st.form.integer, s.bits = false, toFloatBits(s.bits)
		for _, other := range st.series {
			other.bits = toFloatBits(other.bits)
		}
	}
	if st.form.integer {
		s.bits += uint64(whole)
	} else {
		s.bits = math.Float64bits(math.Float64frombits(s.bits) + f)
	}
	return nil
}

func toFloatBits(integer uint64) uint64 { return math.Float64bits(float64(int64(integer))) }

// lifetime returns how long a series lasts without a point.
func (st *stream) lifetime(expire time.Duration) time.Duration {
	if st.delta {
		return max(keepTotals, expire)
	}
	return expire
}

// dropOlder removes the series that were last updated before a time, and returns their weight.
func (st *stream) dropOlder(before time.Duration) (weight int) {
	st.series = slices.DeleteFunc(st.series, func(s *series) bool {
		if s.updated >= before {
			return false
		}
		weight += st.weightOf(s)
		delete(st.byKey, s.key)
		return true
	})
	return weight
}

// view returns the stream as it is now described. Its points are the latest
// whenever they are read, which takes the sender's lock. oldest returns the
// time before which a series has aged out.
func (st *stream) view(oldest func() time.Duration) otel.Stream {
	integer := st.form.integer
	return otel.Stream{
		Name: st.id.name, Description: st.id.description, Unit: st.id.unit, Scope: st.scope, Kind: st.id.kind,
		Integer: integer, Parts: st.form.parts,
		Points: func(yield func(*otel.Point) bool) {
			var s *series
			p := otel.Point{
				Labels:  func(labels []bridge.Label) []bridge.Label { return appendLabels(labels, s.key) },
				Buckets: func() []bridge.Step[uint64] { return s.distribution.buckets() },
			}
			before := oldest()
			for _, s = range st.series {
				switch {
				case s.removed || s.updated < before || integer != st.form.integer:
					continue
				case s.distribution != nil:
					s.distribution.fill(&p)
				case integer:
					p.Value = pcp.ValueOf(int64(s.bits))
				default:
					p.Value = pcp.ValueOf(math.Float64frombits(s.bits))
				}
				if !yield(&p) {
					return
				}
			}
		},
	}
}
