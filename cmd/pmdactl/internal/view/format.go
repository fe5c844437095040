package view

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

// exact spells a value in full, with strings in quotes.
func exact(v pcp.Value) string {
	switch v.Type() {
	case pcp.TypeString:
		return strconv.QuoteToGraphic(v.String())
	case pcp.TypeAggregate:
		return "[" + v.String() + "]"
	case pcp.TypeEvent, pcp.TypeHighResEvent:
		return Plural(len(v.Events()), "event")
	case pcp.TypeFloat64:
		if f, _ := v.Float64(); 1 <= math.Abs(f) && math.Abs(f) < 1e15 {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	default:
	}
	return v.String()
}

func unitsName(u pcp.Units) string {
	if u == 0 {
		return ""
	}
	return u.String()
}

var eventFlagNames = []string{"point", "start", "end", "id", "parent"}

func eventFlags(e pcp.Event) []string {
	var names []string
	for bit, name := range eventFlagNames {
		if e.Flags&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (s *Snapshot) paramName(id pcp.PMID) string {
	if name, known := s.names[id]; known {
		return name
	}
	return id.String()
}

func (s *Snapshot) eventLine(e pcp.Event) string {
	words := []string{e.Time.Format("15:04:05.000")}
	if e.Missed > 0 {
		return fmt.Sprintf("%s missed %s", words[0], Plural(e.Missed, "event"))
	}
	if e.Flags&^pcp.EventPoint != 0 {
		words = append(words, "("+strings.Join(eventFlags(e), ", ")+")")
	}
	for _, param := range e.Params {
		words = append(words, Escape(s.paramName(param.PMID))+"="+exact(param.Value))
	}
	return strings.Join(words, " ")
}

// A step is one scale of a unit, such as KiB.
type step struct {
	units pcp.Units
	size  float64
	name  string
}

var (
	spaceSteps = []step{
		{pcp.Bytes, 1, "B"}, {pcp.KiB, 1 << 10, "KiB"}, {pcp.MiB, 1 << 20, "MiB"}, {pcp.GiB, 1 << 30, "GiB"},
		{pcp.TiB, 1 << 40, "TiB"}, {pcp.PiB, 1 << 50, "PiB"}, {pcp.EiB, 1 << 60, "EiB"},
	}
	timeSteps = []step{
		{pcp.Nanoseconds, 1e-9, "ns"}, {pcp.Microseconds, 1e-6, "µs"}, {pcp.Milliseconds, 1e-3, "ms"},
		{pcp.Seconds, 1, "s"}, {pcp.Minutes, 60, "min"}, {pcp.Hours, 3600, "h"},
	}
	sizeAndTimeSteps = slices.Concat(spaceSteps, timeSteps)
)

func stepOf(steps []step, u pcp.Units) (step, bool) {
	i := slices.IndexFunc(steps, func(s step) bool { return s.units == u })
	return steps[max(i, 0)], i >= 0
}

// readable rounds x, and moves it to the size of its unit that suits it.
func readable(x float64, u pcp.Units) (number, unit string) {
	for _, steps := range [][]step{spaceSteps, timeSteps} {
		best, found := stepOf(steps, u)
		if !found {
			continue
		}
		x *= best.size
		for _, s := range steps {
			if math.Abs(x) >= s.size {
				best = s
			}
		}
		return rounded(x / best.size), best.name
	}
	if u == pcp.Count {
		u = 0
	}
	return rounded(x), unitsName(u)
}

// baseScale returns the factor that turns values in u into bytes or seconds, or else 1.
func baseScale(u pcp.Units) float64 {
	if s, found := stepOf(sizeAndTimeSteps, u); found {
		return s.size
	}
	return 1
}

// readableRate is readable for a counter's growth in a second. Time spent in
// each second is a share.
func readableRate(x float64, u pcp.Units) (number, unit string) {
	if s, isTime := stepOf(timeSteps, u); isTime {
		return strconv.FormatFloat(100*x*s.size, 'f', 1, 64), "%"
	}
	number, unit = readable(x, u)
	return number, unit + "/s"
}

// rounded keeps at least three digits, and all of those before the point.
func rounded(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x) || size >= 1e15 || size < 1 && x != 0:
		return strconv.FormatFloat(x, 'g', 3, 64)
	case size >= 100 || x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 0, 64)
	case size >= 10:
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', 2, 64)
}

var bars = []rune("▁▂▃▄▅▆▇█")

// sparkline draws the last width points between their least and their most. A
// point that is no number leaves a gap.
func sparkline(points []float64, width int) string {
	points = points[max(len(points)-max(width, 0), 0):]
	finite := func(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
	low, high := math.Inf(1), math.Inf(-1)
	for _, x := range points {
		if finite(x) {
			low, high = min(low, x/2), max(high, x/2) // halved, so that their difference is finite
		}
	}
	// The scale is at least a tenth of the highest point, so that jitter in a steady rate draws a flat line.
	span := max(high-low, math.Abs(high)/10)
	line := make([]rune, len(points))
	for i, x := range points {
		switch {
		case !finite(x):
			line[i] = ' '
		case span == 0:
			line[i] = bars[0]
		default:
			line[i] = bars[int(math.Round((x/2-low)/span*float64(len(bars)-1)))]
		}
	}
	return string(line)
}
