package services

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// histogramMetrics are the two of x.all.* from which the hub derives them all. They are
// totalled as other counters are, and then added up over the replicas.
type histogramMetrics struct{ bucket, sum *metric }

// markHistograms finds the candidates that are x.all.* of some histogram x.
func markHistograms(candidates []candidate) {
	byName := map[string]*candidate{}
	for i := range candidates {
		byName[candidates[i].Name] = &candidates[i]
	}
	for _, bucket := range candidates {
		name, found := strings.CutSuffix(bucket.Name, ".all.bucket")
		if !found || bucket.Desc.Sem != pcp.Counter || byName[name+".all.sum"] == nil {
			continue
		}
		h := new(histogramMetrics)
		for _, part := range histogram.Parts {
			if o := byName[name+part.Suffix]; o != nil && part.Kind != histogram.Percentile {
				o.histogram, o.part, o.shape.Instances = h, part, o.Desc.InDom != pcp.NullInDom
			}
		}
	}
}

// joinHistogram makes b a part of the candidate's histogram, if its metric has the shape for that.
func (b *binding) joinHistogram(o candidate) {
	m := b.metric
	if o.histogram == nil || m.desc.Type != o.part.Type || (m.inDom != nil) != (o.part.Kind == histogram.AllBucket) {
		return
	}
	if b.histogram, b.part = o.histogram, o.part; m.inDom != nil {
		b.histogram.bucket, b.mapping.isShared = m, true
	} else if o.part.Kind == histogram.AllSum {
		b.histogram.sum = m
	}
}

// rowKey reads a bucket's bound from the name of its instance, which is "LOW-HIGH".
func (b *binding) rowKey(p *Process, id int32) rowKey {
	switch {
	case b.histogram == nil:
		return rowKey{instance: id}
	case b.metric.inDom == nil:
		return rowKey{instance: id, replica: p.who.Replica}
	}
	entry, _ := b.metric.inDom.cache.ByID(id)
	_, high, _ := strings.Cut(strings.TrimPrefix(entry.Name, "-"), "-")
	return rowKey{replica: p.who.Replica, bound: cmp.Or(high, "inf")}
}

// A mergedHistogram is what the hub keeps between fetches of x.all.*.
type mergedHistogram struct {
	summary histogram.Summary
	cursor  *instcache.Cursor // holds the ranges that are served
}

// A histogramRequest is the parts of one histogram that a fetch asks for.
type histogramRequest struct {
	histogramMetrics
	place   int // of bucket among the metrics that the processes are asked for
	parts   []histogram.Part
	results []*pdu.Vector
}

// reading adds up all replicas. It has the bounds of them all, and needs the lock.
func (t *totals) reading(h histogramMetrics) histogram.Reading {
	counts := map[float64]float64{}
	for key, row := range t.counter(h.bucket).rows {
		if bound, err := strconv.ParseFloat(key.bound, 64); err == nil {
			counts[bound] += float64(row.sum)
		}
	}
	var steps []histogram.Step[float64]
	below := 0.0
	for _, bound := range slices.Sorted(maps.Keys(counts)) {
		below += counts[bound]
		steps = append(steps, histogram.Step[float64]{At: bound, Value: below})
	}
	var sums []float64
	for _, row := range t.counter(h.sum).rows {
		sums = append(sums, math.Float64frombits(row.sum))
	}
	reading := histogram.FromSteps(steps, 0, nil)
	for _, sum := range slices.Sorted(slices.Values(sums)) { // In another order, rounding could make the sum fall.
		reading.Sum += sum
	}
	return reading
}

// answer derives the parts from the totals.
func (t *totals) answer(call Call, r *histogramRequest, profile Profile) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, all := t.counter(r.bucket), t.reading(r.histogramMetrics)
	if c.merged == nil {
		c.merged = &mergedHistogram{cursor: r.bucket.inDom.cache.Cursor()}
	}
	view := c.merged.summary.View((*client.Client)(call.Client), time.Now(), []histogram.Series{{Reading: all}})
	for i, part := range r.parts {
		v := r.results[i]
		v.Reset(v.PMID, part.Type)
		switch part.Kind {
		case histogram.AllBucket:
			c.merged.appendRanges(v, all, profile.of(r.bucket.inDom))
		case histogram.AllCount:
			v.SetSingle(singleValue.ids, histogram.Whole(all.Count()))
		case histogram.AllSum:
			v.SetSingle(singleValue.ids, math.Float64bits(all.Sum))
		default:
			if value, exists := view.Percentile(part, 0); exists {
				v.SetSingle(singleValue.ids, math.Float64bits(value))
			}
		}
	}
}

func (h *mergedHistogram) appendRanges(v *pdu.Vector, all histogram.Reading, wants func(int32) bool) {
	h.cursor.Begin()
	defer h.cursor.End(true)
	for name, count := range all.Ranges() {
		if id, err := h.cursor.Add(name); err == nil {
			addWanted(v, id, count, wants)
		}
	}
}
