package view

import (
	"math"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// maxPoints is the length of the longest trend line.
const maxPoints = 60

type seriesKey struct {
	metric   string
	instance pcp.Instance
}

// A series is the past of one value.
type series struct {
	last   pcp.Value
	at     time.Time
	points []float64 // rates of a counter or of events, else values; NaN where unknown
	latest string    // the last event

	changingFor int // for how many more samples the value counts as changing
}

// changing reports whether the value has appeared or changed within the last maxPoints samples.
func (s *series) changing() bool { return s != nil && s.changingFor > 0 }

// rate returns the latest point, if it is known.
func (s *series) rate() (float64, bool) {
	if s == nil || len(s.points) == 0 {
		return 0, false
	}
	x := s.points[len(s.points)-1]
	return x, !math.IsNaN(x)
}

// A History turns successive snapshots into rates and trends. The zero value is
// empty, and a nil one knows nothing.
type History struct{ series map[seriesKey]*series }

func (h *History) of(m Metric, v Value) *series {
	if h == nil {
		return nil
	}
	return h.series[seriesKey{m.Name, v.Instance}]
}

// Add records a snapshot, and forgets the values that are not in it.
func (h *History) Add(snapshot *Snapshot) {
	next := make(map[seriesKey]*series, len(h.series))
	for _, m := range snapshot.Metrics {
		for _, v := range m.Values {
			s := h.of(m, v)
			if s == nil {
				s = new(series)
			}
			s.changingFor = max(s.changingFor-1, 0)
			if h.series != nil && s.differs(v.Value) {
				s.changingFor = maxPoints
			}
			if x, drawn := s.point(m.Desc, v.Value, snapshot.Time); drawn {
				s.points = append(s.points[max(len(s.points)-maxPoints+1, 0):], x)
			}
			if events := v.Value.Events(); len(events) > 0 {
				s.latest = snapshot.eventLine(events[len(events)-1])
			}
			s.last, s.at = v.Value, snapshot.Time
			next[seriesKey{m.Name, v.Instance}] = s
		}
	}
	h.series = next
}

// differs reports whether v is news: a first value, another one, or any event.
func (s *series) differs(v pcp.Value) bool {
	if pdu.HoldsEvents(v.Type()) {
		return len(v.Events()) > 0
	}
	return s.at.IsZero() || v.String() != s.last.String()
}

func (s *series) point(desc pcp.Desc, v pcp.Value, now time.Time) (float64, bool) {
	x, isNumber := v.Float64()
	elapsed := now.Sub(s.at).Seconds()
	if s.at.IsZero() {
		elapsed = math.NaN() // no rate yet
	}
	switch {
	case pdu.HoldsEvents(desc.Type):
		n := 0
		for _, e := range v.Events() {
			n += max(e.Missed, 1)
		}
		return float64(n) / elapsed, true
	case !isNumber || desc.Sem != pcp.Counter:
		return x, isNumber
	default:
		return growth(s.last, v) / elapsed, true
	}
}

// growth is exact even where a counter is too large for a float. It is NaN for
// a counter that was reset.
func growth(before, after pcp.Value) float64 {
	if grown, ok := difference[uint64](before, after); ok {
		return grown
	}
	if grown, ok := difference[int64](before, after); ok {
		return grown
	}
	was, _ := before.Float64()
	if is, _ := after.Float64(); is >= was {
		return is - was
	}
	return math.NaN()
}

func difference[T int64 | uint64](before, after pcp.Value) (float64, bool) {
	was, wasT := pcp.As[T](before)
	is, isT := pcp.As[T](after)
	if is < was {
		return math.NaN(), wasT && isT
	}
	return float64(uint64(is - was)), wasT && isT
}
