package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/histogram"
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
