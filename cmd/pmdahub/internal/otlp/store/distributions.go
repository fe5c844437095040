package store

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"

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
	summary   histogram.Summary

	// Series mostly have the same bounds, and then share these.
	bounds     []float64
	named      []float64
	boundNames []string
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
		err = cmp.Or(err, d.quantiles.set(in, labelset.Label{Name: engine.Quantile, Value: formatStep(q.At)}, q.Value))
	}
	return err
}

func formatStep(at float64) string { return strconv.FormatFloat(at, 'g', -1, 64) }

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

func (d *distributions) serve(out *output, m *metric) {
	switch {
	case m.part != nil:
		d.servePart(out, *m.part)
	case m.Step == engine.Quantile:
		d.quantiles.serve(out, m)
	case m.Step == engine.Bound:
		d.serveBuckets(out)
	default:
		d.serveSeries(out, m.Suffix)
	}
}

func (d *distributions) serveSeries(out *output, suffix string) {
	var r histogram.Reading
	for text, row := range d.served(out.horizon) {
		switch r = row.At(out.now, r.Counts); suffix {
		case ".count":
			out.add(text, engine.ValueOf(histogram.Whole(r.Count())), true)
		case ".sum":
			out.add(text, engine.ValueOf(r.Sum), true)
		case ".min":
			out.add(text, engine.ValueOf(row.Min), !math.IsNaN(row.Min))
		case ".max":
			out.add(text, engine.ValueOf(row.Max), !math.IsNaN(row.Max))
		}
	}
}

func (d *distributions) serveBuckets(out *output) {
	var r histogram.Reading
	for text, row := range d.served(out.horizon) {
		r = row.At(out.now, r.Counts)
		below := 0.0
		for i, bound := range d.namesOf(r.Bounds) {
			below += r.Counts[i]
			out.addWith(text, engine.Bound, bound, engine.ValueOf(histogram.Whole(below)))
		}
	}
}

// namesOf spells bounds, and then infinity.
func (d *distributions) namesOf(bounds []float64) []string {
	if d.boundNames == nil || !slices.Equal(bounds, d.named) {
		d.named, d.boundNames = bounds, d.boundNames[:0]
		for _, bound := range append(slices.Clip(bounds), math.Inf(1)) {
			d.boundNames = append(d.boundNames, formatStep(bound))
		}
	}
	return d.boundNames
}

// A view is a histogram as one request finds it. All its parts share that.
type view struct {
	*histogram.View
	texts []packed.Text
}

func (d *distributions) servePart(out *output, p histogram.Part) {
	v, known := out.views[d]
	if !known {
		series := make([]histogram.Series, 0, d.Len())
		for text, row := range d.served(out.horizon) {
			series = append(series, histogram.Series{Name: text.Name(), Reading: row.At(out.now, nil), Idle: row.Recent(out.now)})
			v.texts = append(v.texts, text)
		}
		v.View = d.summary.View(out.client, time.Now(), series)
		out.views[d] = v
	}
	engine.EachOfPart(v.View, p, out.vector != nil, func(i int) packed.Text { return v.texts[i] }, out.add)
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
