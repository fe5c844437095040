package store

import (
	"errors"
	"math"
	"strconv"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/series/labelset"
)

var (
	errNoValue = errors.New("a point has no value")
	errCount   = errors.New("a sum is not finite, or a counter is negative")
)

// allWhole reports whether each point of m fits an int64. It leaves the last in p.
func allWhole(m *wire.Metric, p *wire.Point) bool {
	for range m.Points(p) {
		if p.IsDouble && !p.Removed && (p.Double != math.Trunc(p.Double) || math.Abs(p.Double) >= 1<<63) {
			return false
		}
	}
	return true
}

func numberOf[N totals.Number](p *wire.Point, f *family) (n N, _ error) {
	switch {
	case p.IsInt:
		n = N(p.Int)
	case p.IsDouble:
		n = N(p.Double)
	default:
		return 0, errNoValue
	}
	if isCounter := f.kind == otel.Counter; (isCounter || !f.latest) && !finite(float64(n)) || isCounter && n < 0 {
		return 0, errCount
	}
	return n, nil
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// sums are the series of an SDK's counter, or of deltas.
type sums[N totals.Number] struct {
	index.Table[totals.Sum[N]]
	runs totals.Runs[N]
}

func (s *sums[N]) take(in *intake, f *family) error {
	if in.point.Removed {
		return nil // A total stays.
	}
	value, err := numberOf[N](&in.point, f)
	if err != nil {
		return err
	}
	row, err := findRow(&s.Table, in, labelset.Label{})
	if err != nil {
		return err
	}
	return row.Add(value, f.kind == otel.UpDown, string(s.Found()), &s.runs, &in.arrival)
}

func (s *sums[N]) each(_ string, h horizon, visit func(engine.Sample)) {
	for text, row := range s.All() {
		visit(engine.Sample{Text: text, Value: engine.ValueOf(row.At(h.now)), Absent: row.SilentSince(h.totals)})
	}
}

func (s *sums[N]) sweep(h horizon, q *quota.Quota) (size quota.Amount) {
	size[quota.Bytes] = s.runs.Sweep(h.now, h.now.Add(-rememberRuns), q)
	s.DeleteFunc(func(text packed.Text, row *totals.Sum[N]) bool {
		if row.SilentSince(h.totals) {
			return true
		}
		size = plus(size, rowSize(text, 1))
		return false
	})
	return size
}

func (s *sums[N]) code(c *totals.Codec) {
	s.runs.Code(c, totals.Value)
	codeRows(c, &s.Table, (*totals.Sum[N]).Code)
}

// latest are the series of a gauge, of an up-down counter, or of a server's counter.
type latest[N totals.Number] struct {
	index.Table[totals.Latest[N]]
	isCounter bool
}

func (l *latest[N]) take(in *intake, f *family) error {
	value, err := numberOf[N](&in.point, f)
	if err != nil && !in.point.Removed {
		return err
	}
	return l.set(in, labelset.Label{}, value)
}

func (l *latest[N]) set(in *intake, step labelset.Label, value N) error {
	row, err := findRow(&l.Table, in, step)
	switch {
	case err != nil:
		return err
	case in.point.Removed:
		row.Remove(&in.arrival)
		return nil
	}
	return row.Set(value, l.isCounter, &in.arrival)
}

func (l *latest[N]) each(_ string, h horizon, visit func(engine.Sample)) {
	for text, row := range l.All() {
		for rank, value := range row.At(h.now, h.gauges) {
			one := engine.Sample{Text: text, Value: engine.ValueOf(value)}
			if rank > 1 {
				one.With = labelset.NewExtra(labelset.Label{Name: "run", Value: strconv.Itoa(rank)})
			}
			visit(one)
		}
	}
}

func (l *latest[N]) sweep(h horizon, _ *quota.Quota) (size quota.Amount) {
	l.DeleteFunc(func(text packed.Text, row *totals.Latest[N]) bool {
		runs := row.Sweep(h.now, h.gauges)
		size = plus(size, rowSize(text, runs))
		return runs == 0
	})
	return size
}

func (l *latest[N]) code(c *totals.Codec) { codeRows(c, &l.Table, (*totals.Latest[N]).Code) }
