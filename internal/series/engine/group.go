package engine

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
)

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
	var last pcp.Labels // A series' buckets usually come together, and then need one look-up.
	g, known := 0, false
	d.buckets.eachLabelled(func(row int, text packed.Text, labels pcp.Labels) {
		bound, labels := cutBound(labels)
		if math.IsNaN(bound) {
			return
		}
		if len(groups) == 0 || !slices.Equal(labels, last) {
			last = append(last[:0], labels...)
			if g, known = find(labels); !known {
				g, byLabels[string(key)], groups = len(groups), len(groups), append(groups, group{text: text, sum: -1})
			}
		}
		groups[g].buckets = append(groups[g].buckets, bucketRow{bound, row})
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
