package store

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/series/labelset"
)

// The scales of exponential histograms that OpenTelemetry's SDKs may use.
const minScale, maxScale = -10, 20

var (
	errBounds    = errors.New("the bounds do not rise, or do not match the bucket counts")
	errScale     = fmt.Errorf("the scale is not from %d to %d, or the zero threshold is not a number from 0 up", minScale, maxScale)
	errQuantiles = errors.New("the quantiles are not different numbers from 0 to 1")
)

// distributions are the series of a histogram or a summary, which is a histogram without bounds.
type distributions struct {
	index.Table[totals.Histogram]
	runs      totals.Runs[histogram.Reading]
	quantiles latest[float64]
	mirrored  bool
	bounds    []float64 // Series mostly have the same, and then share these.
}

func (d *distributions) take(in *intake, f *family) error {
	p, o := &in.point, &in.observations
	if p.Removed && !d.mirrored {
		return nil // A total stays.
	}
	if err := d.read(&p.Distribution, o); err != nil {
		return err
	}
	row, err := findRow(&d.Table, in, labelset.Label{})
	if err != nil {
		return err
	}
	if p.Removed {
		row.Remove()
		return nil
	}
	if err := row.Add(o, string(d.Found()), &d.runs, &in.arrival); err != nil {
		return err
	}
	f.stream.Parts.Add(&otel.Point{
		Value: engine.ValueOf(p.Sum), Count: p.Count, Min: p.Min, Max: p.Max, HasSum: p.HasSum, HasMin: p.HasMin, HasMax: p.HasMax,
	})
	for _, q := range p.Quantiles {
		err = cmp.Or(err, d.quantiles.set(in, labelset.Step(engine.Quantile, q.At), q.Value))
	}
	return err
}

// read checks the value of a point, and puts it in o.
func (d *distributions) read(p *wire.Distribution, o *totals.Observations) error {
	o.Mirrored, o.Sum, o.Min, o.Max = d.mirrored, p.Sum, orNaN(p.Min, p.HasMin), orNaN(p.Max, p.HasMax)
	if !finite(p.Sum) {
		o.Sum = 0 // One infinite observation must not spoil the total, nor cost the counts.
	}
	slices.SortFunc(p.Quantiles, func(a, b wire.Quantile) int { return cmp.Compare(a.At, b.At) })
	for i, q := range p.Quantiles {
		if !finite(q.At) || q.At < 0 || q.At > 1 || i > 0 && q.At == p.Quantiles[i-1].At {
			return errQuantiles
		}
	}
	if len(p.Positive.Counts)+len(p.Negative.Counts) > 0 || p.ZeroCount > 0 {
		return d.readExponential(p, o)
	}
	return d.readExplicit(p, o)
}

func orNaN(value float64, has bool) float64 {
	if !has {
		return math.NaN()
	}
	return value
}

// readExplicit takes a missing last bucket from the count.
func (d *distributions) readExplicit(p *wire.Distribution, o *totals.Observations) error {
	bounds, counts := p.Bounds, p.Counts
	switch {
	case len(counts) == 0:
		bounds = nil
	case len(counts) != len(bounds) && len(counts) != len(bounds)+1:
		return errBounds
	case len(bounds) > 0 && math.IsInf(bounds[len(bounds)-1], 1):
		bounds = bounds[:len(bounds)-1]
	}
	if !slices.Equal(bounds, d.bounds) {
		for i, bound := range bounds {
			if !finite(bound) || i > 0 && bound <= bounds[i-1] {
				return errBounds
			}
		}
		d.bounds = slices.Clone(bounds)
	}
	o.Bounds, o.Counts = d.bounds, o.Counts[:0]
	var below, above float64
	for i, count := range counts {
		if i < len(bounds) {
			o.Counts, below = append(o.Counts, float64(count)), below+float64(count)
		} else {
			above += float64(count)
		}
	}
	o.Counts = append(o.Counts, max(above, float64(p.Count)-below))
	return nil
}

func (d *distributions) readExponential(p *wire.Distribution, o *totals.Observations) error {
	switch {
	case len(p.Positive.Counts)+len(p.Negative.Counts) > wire.MaxBuckets:
		return wire.ErrBuckets
	case p.Scale < minScale || p.Scale > maxScale || p.ZeroThreshold < 0 || !finite(p.ZeroThreshold):
		return errScale
	}
	steps := histogram.Exponential[uint64]{
		Scale: p.Scale, ZeroThreshold: p.ZeroThreshold, ZeroCount: p.ZeroCount, Count: p.Count,
		Positive: otel.ExponentialBuckets(p.Positive.Offset, p.Positive.Counts),
		Negative: otel.ExponentialBuckets(p.Negative.Offset, p.Negative.Counts),
	}.Steps()
	o.Reading = histogram.FromSteps(steps, o.Sum, d.bounds)
	d.bounds = o.Bounds
	return nil
}

func (d *distributions) isServed(row *totals.Histogram, h horizon) bool {
	if d.mirrored {
		return row.Going(h.gauges)
	}
	return !row.SilentSince(h.totals)
}

func (d *distributions) served(h horizon) iter.Seq2[packed.Text, *totals.Histogram] {
	return func(yield func(packed.Text, *totals.Histogram) bool) {
		for text, row := range d.All() {
			if d.isServed(row, h) && !yield(text, row) {
				return
			}
		}
	}
}

func (d *distributions) each(suffix string, h horizon, visit func(engine.Sample)) {
	if suffix == ".quantile" {
		d.quantiles.each(suffix, h, visit)
		return
	}
	var r histogram.Reading
	for text, row := range d.served(h) {
		one := engine.Sample{Text: text}
		switch r = row.At(h.now, r.Counts); suffix {
		case ".count":
			one.Value = engine.ValueOf(histogram.Whole(r.Count()))
		case ".sum":
			one.Value = engine.ValueOf(r.Sum)
		case ".min":
			one.Value, one.Absent = engine.ValueOf(row.Min), math.IsNaN(row.Min)
		case ".max":
			one.Value, one.Absent = engine.ValueOf(row.Max), math.IsNaN(row.Max)
		}
		visit(one)
	}
}

func (d *distributions) sweep(h horizon, q *quota.Quota) quota.Amount {
	size := d.quantiles.sweep(h, q)
	size[quota.Bytes] += d.runs.Sweep(h.now, h.now.Add(-rememberRuns), q)
	d.DeleteFunc(func(text packed.Text, row *totals.Histogram) bool {
		if !d.isServed(row, h) {
			return true
		}
		size = plus(plus(size, rowSize(text, 1)), totals.BucketsSize(row.Buckets(), string(text)))
		return false
	})
	return size
}

func (d *distributions) code(c *totals.Codec) {
	d.runs.Code(c, totals.Reading)
	codeRows(c, &d.Table, (*totals.Histogram).Code)
	d.quantiles.code(c)
}
