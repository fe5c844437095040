package engine

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

// A derivation makes the parts of a histogram from its metrics, when a client asks for one.
type derivation struct {
	buckets, count, sum *Metric // sum may be nil
	parts               []*Metric
	summary             *histogram.Summary

	mu        sync.Mutex // guards the fields below, and each reading
	groups    []group
	groupedAt uint64 // the changes of the three metrics together
}

// A group is the rows that make up one series of a histogram.
type group struct {
	text    packed.Text
	buckets []bucketRow // by their bounds
	sum     int         // a row, or -1
}

type bucketRow struct {
	bound float64
	row   int
}

// A reading is a histogram as one request finds it. All its parts share that.
type reading struct {
	*histogram.View
	texts []packed.Text
}

// Summarize says that three metrics are one histogram, which then has percentiles and
// totals too. The sum may be nil. The units are those of the observations. With a nil
// count, the buckets are no histogram's any more.
func (w *Writer) Summarize(buckets, count, sum *Metric, units pcp.Units) {
	if buckets == nil {
		return
	}
	s, d := w.set, buckets.histogram
	if d == nil && count == nil || d != nil && d.count == count && d.sum == sum {
		return
	}
	if d = nil; count != nil {
		d = &derivation{buckets: buckets, count: count, sum: sum, summary: w.summaryOf(buckets.Identity())}
		for _, p := range histogram.Parts {
			if p.Kind != histogram.AllSum || sum != nil {
				d.parts = append(d.parts, &Metric{Desc: count.partOf(p, units), histogram: d, part: p})
			}
		}
	}
	if !w.isUpdate() {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	buckets.histogram = d
	s.version++
}

// summaryOf keeps a summary for a while after its histogram has gone, so that the
// totals go on from where they were if it returns.
func (w *Writer) summaryOf(id Identity) *histogram.Summary {
	const maxGone = 1000
	if len(w.summaries) > len(w.set.metrics)+len(w.added)+maxGone {
		maps.DeleteFunc(w.summaries, func(id Identity, _ *histogram.Summary) bool { return cmp.Or(w.set.metrics[id], w.added[id]) == nil })
	}
	if w.summaries[id] == nil {
		w.summaries[id] = new(histogram.Summary)
	}
	return w.summaries[id]
}

func (d *derivation) appendParts(list []Listed) []Listed {
	for _, m := range d.parts {
		if m.part.Kind == histogram.Percentile {
			list = append(list, Listed{m, d.count.contents})
		} else {
			list = append(list, Listed{Metric: m})
		}
	}
	return list
}

// read returns the same reading for all parts in one request.
func (d *derivation) read(r Reader) *reading {
	d.mu.Lock()
	defer d.mu.Unlock()
	shared := client.RequestLocal[reading](r.client, d)
	if shared.View != nil {
		return shared
	}
	var series []histogram.Series
	if computed := d.buckets.computed; computed == nil {
		shared.texts, series = d.stored(r.set.writer.isUpdate())
	} else {
		for text, s := range computed.Histograms(r.now) {
			s.Counts = slices.Clone(s.Counts)
			shared.texts, series = append(shared.texts, text), append(series, s)
		}
	}
	shared.View = d.summary.View(r.client, r.now, series)
	return shared
}

// stored returns the series that the rows of the three metrics make up.
func (d *derivation) stored(updated bool) ([]packed.Text, []histogram.Series) {
	if changes := d.buckets.changes + d.count.changes + cmp.Or(d.sum, d.count).changes; changes != d.groupedAt {
		d.groups, d.groupedAt = d.group(), changes
	}
	texts, series := make([]packed.Text, len(d.groups)), make([]histogram.Series, len(d.groups))
	var steps []histogram.Step[float64]
	var bounds []float64
	for i, g := range d.groups {
		steps = steps[:0]
		_, last := d.buckets.rows.At(g.buckets[len(g.buckets)-1].row)
		for _, b := range g.buckets {
			// A bound that the last update lacked stays until it expires, with a count that no longer holds.
			if _, r := d.buckets.rows.At(b.row); !updated || r.staged == last.staged {
				steps = append(steps, histogram.Step[float64]{At: b.bound, Value: r.value.get().float(d.buckets.Type)})
			}
		}
		sum := 0.0
		if g.sum >= 0 {
			_, r := d.sum.rows.At(g.sum)
			sum = r.value.get().float(d.sum.Type)
		}
		texts[i], series[i] = g.text, histogram.Series{Name: g.text.Name(), Reading: histogram.FromSteps(steps, sum, bounds)}
		bounds = series[i].Bounds
	}
	return texts, series
}

// group matches the rows of the three metrics by their labels. A series has the
// instance of its count. One that lacks the bucket up to infinity, as when a limit has
// cut it short, is left out: its percentiles would be too low.
func (d *derivation) group() (groups []group) {
	byLabels := map[string]int{}
	var key []byte
	find := func(labels pcp.Labels) (g int, known bool) {
		key = key[:0]
		for _, l := range labels {
			key = appendKey(key, []labelset.Label{{Name: l.Name(), Value: l.Text()}})
		}
		g, known = byLabels[string(key)]
		return g, known
	}
	d.buckets.eachLabelled(func(row int, text packed.Text, labels pcp.Labels) {
		if bound, labels := cutBound(labels); !math.IsNaN(bound) {
			g, known := find(labels)
			if !known {
				g, byLabels[string(key)], groups = len(groups), len(groups), append(groups, group{text: text, sum: -1})
			}
			groups[g].buckets = append(groups[g].buckets, bucketRow{bound, row})
		}
	})
	for _, g := range groups {
		slices.SortFunc(g.buckets, func(a, b bucketRow) int { return cmp.Compare(a.bound, b.bound) })
	}
	for _, m := range []*Metric{d.count, d.sum} {
		m.eachLabelled(func(row int, text packed.Text, labels pcp.Labels) {
			if g, known := find(labels); known && m == d.sum {
				groups[g].sum = row
			} else if known {
				groups[g].text = text
			}
		})
	}
	return slices.DeleteFunc(groups, func(g group) bool { return !math.IsInf(g.buckets[len(g.buckets)-1].bound, 1) })
}

// eachLabelled visits the rows that m serves, unless it is nil. The labels are valid during the visit.
func (m *Metric) eachLabelled(visit func(row int, text packed.Text, labels pcp.Labels)) {
	var labels pcp.Labels
	for i := 0; m != nil && i < m.rows.Len(); i++ {
		if text, r := m.rows.At(i); r.value != 0 {
			labels = text.AppendLabels(labels[:0])
			visit(i, text, labels)
		}
	}
}

// cutBound returns the bound among a bucket's labels, or NaN, and the labels of its series.
func cutBound(labels pcp.Labels) (bound float64, rest pcp.Labels) {
	i := slices.IndexFunc(labels, func(l pcp.Label) bool { return l.Name() == Bound })
	if i < 0 {
		return math.NaN(), labels
	}
	bound, err := strconv.ParseFloat(labels[i].Text(), 64)
	if err != nil {
		bound = math.NaN()
	}
	rest = slices.Delete(labels, i, i+1)
	if own := slices.IndexFunc(rest, func(l pcp.Label) bool { return l.Name() == "exported_"+Bound }); own >= 0 {
		rest[own] = pcp.NewLabel(Bound, rest[own].Text()) // The series' own label gave way to the bound.
	}
	return bound, rest
}

// each visits the samples of one part.
func (d *derivation) each(r Reader, p histogram.Part, visit func(Sample)) error {
	if d.buckets.missing {
		return errMissing
	}
	v, value, has := d.read(r), 0.0, false
	switch p.Kind {
	case histogram.Percentile:
		for i, text := range v.texts {
			if r.fetching {
				value, has = v.Percentile(p, i)
			}
			visit(Sample{Text: text, Value: ValueOf(value), Absent: !has})
		}
	case histogram.AllPercentile:
		if r.fetching {
			value, has = v.AllPercentile(p)
		}
		visit(Sample{Value: ValueOf(value), Absent: !has})
	case histogram.AllCount:
		visit(Sample{Value: Value(histogram.Whole(v.Total().Count()))})
	case histogram.AllSum:
		visit(Sample{Value: ValueOf(v.Total().Sum)})
	case histogram.AllBucket:
		for name, count := range v.Total().Ranges() {
			visit(Sample{Text: packed.Pack(name, nil), Value: Value(count)})
		}
	}
	return nil
}
