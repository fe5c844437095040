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
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

const (
	// bucketBytes is the memory that is counted for one bucket of one run.
	bucketBytes = 64

	// maxRuns is how many runs a histogram keeps apart before it adds up all that have gone.
	maxRuns = 64
)

// histogramMetrics are the two of x.all.* from which the hub derives them all.
type histogramMetrics struct{ bucket, sum *metric }

// A mergedHistogram is x.all.* of a histogram x, over the runs and replicas of a service.
type mergedHistogram struct {
	bucketID pcp.PMID
	runs     map[run]*runReading // the run 0 stands for those that ended long ago
	quota    *quota.Quota
	summary  histogram.Summary
	cursor   *instcache.Cursor // holds the ranges that are served
}

type runReading struct {
	histogram.Reading
	replica  string
	seen     time.Time
	replaced bool // a later run mirrors the same histogram
}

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
		for _, part := range histogram.Parts {
			if o := byName[name+part.Suffix]; o != nil && part.Kind != histogram.Percentile {
				o.histogram, o.part, o.shape.Instances = name, part, o.Desc.InDom != pcp.NullInDom
			}
		}
	}
}

// bindHistogram makes b a part of a merged histogram, if its metric has the shape for that.
func (v *view) bindHistogram(b *binding, o candidate) {
	m := b.metric
	if o.histogram == "" || m.desc.Type != o.part.Type || (m.inDom != nil) != (o.part.Kind == histogram.AllBucket) {
		return
	}
	b.histogram, b.part = o.histogram, o.part
	h := v.histograms[o.histogram]
	if b.isBucket() {
		h.bucket, b.mapping.isShared = m, true
	} else if o.part.Kind == histogram.AllSum {
		h.sum = m
	}
	v.histograms[o.histogram] = h
}

func (b *binding) isBucket() bool { return b.histogram != "" && b.part.Kind == histogram.AllBucket }

func (t *totals) histogram(name string, bucketID pcp.PMID) *mergedHistogram {
	if t.histograms[name] == nil {
		t.histograms[name] = &mergedHistogram{bucketID: bucketID, quota: t.quota.Child("", quota.Amount{}), runs: map[run]*runReading{}}
	}
	return t.histograms[name]
}

// addHistogram keeps a process's latest reading.
func (t *totals) addHistogram(p *Process, b *binding, buckets, sum part) error {
	now := &runReading{Reading: readingOf(b.metric.inDom, buckets), replica: p.who.Replica, seen: time.Now()}
	if sum.values != nil {
		now.Sum = math.Float64frombits(sum.values.Number(0))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.histogram(b.histogram, b.metric.desc.PMID)
	before, growth := h.runs[p.run], len(now.Counts)
	if before != nil {
		growth -= len(before.Counts)
	}
	if err := h.quota.Take(quota.Amount{quota.Bytes: bucketBytes * growth}); err != nil {
		return err
	}
	if before != nil {
		now.replaced = before.replaced
	} else if earlier := h.predecessor(p); earlier != nil && b.counting != pdu.Own {
		earlier.replaced = earlier.Count() > 0 && now.Count() >= earlier.Count()
	}
	if h.runs[p.run] = now; before == nil && len(h.runs) > maxRuns {
		h.fold(t, time.Now().Add(-time.Minute))
	}
	return nil
}

func (h *mergedHistogram) predecessor(p *Process) (latest *runReading) {
	for _, r := range slices.Sorted(maps.Keys(h.runs)) {
		if r != 0 && r < p.run && h.runs[r].replica == p.who.Replica {
			latest = h.runs[r]
		}
	}
	return latest
}

// readingOf reads the bounds from the names of the instances, which are "LOW-HIGH".
func readingOf(d *inDom, buckets part) histogram.Reading {
	steps := make([]histogram.Step[float64], 0, len(buckets.instances))
	for i, id := range buckets.instances {
		entry, _ := d.cache.ByID(id)
		_, high, _ := strings.Cut(strings.TrimPrefix(entry.Name, "-"), "-")
		if bound, err := strconv.ParseFloat(high, 64); err == nil {
			steps = append(steps, histogram.Step[float64]{At: bound, Value: float64(buckets.values.Number(i))})
		}
	}
	slices.SortFunc(steps, func(a, b histogram.Step[float64]) int { return cmp.Compare(a.At, b.At) })
	for i := 1; i < len(steps); i++ {
		steps[i].Value += steps[i-1].Value
	}
	return histogram.FromSteps(steps, 0, nil)
}

// sum adds up the runs for which include holds.
func (h *mergedHistogram) sum(include func(run) bool) histogram.Reading {
	var series []histogram.Series
	for _, r := range slices.Sorted(maps.Keys(h.runs)) {
		if !h.runs[r].replaced && include(r) {
			series = append(series, histogram.Series{Reading: h.runs[r].Reading})
		}
	}
	return new(histogram.Summary).View(nil, time.Time{}, series).Total()
}

// fold adds up the runs that have been gone since the cutoff. A later one may yet connect again.
func (h *mergedHistogram) fold(t *totals, cutoff time.Time) {
	hasEnded := func(r run) bool { return r == 0 || t.runs[r] == nil && h.runs[r].seen.Before(cutoff) }
	ended := h.sum(hasEnded)
	maps.DeleteFunc(h.runs, func(r run, _ *runReading) bool { return hasEnded(r) })
	h.runs[0] = &runReading{Reading: ended}
	h.quota.Release(h.quota.Held())
	for _, r := range h.runs {
		h.quota.Force(quota.Amount{quota.Bytes: bucketBytes * len(r.Counts)})
	}
}

func (h *mergedHistogram) close() {
	if h.quota.Close(); h.cursor != nil {
		h.cursor.Close()
	}
}

// A histogramRequest is the parts of one merged histogram that a fetch asks for.
type histogramRequest struct {
	name    string
	bucket  *metric
	place   int // of bucket among the metrics that the processes are asked for
	parts   []histogram.Part
	results []*pdu.Vector
}

// answer derives the parts from the latest readings of all runs.
func (t *totals) answer(call Call, r *histogramRequest, profile Profile) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.histogram(r.name, r.bucket.desc.PMID)
	all := h.sum(func(run) bool { return true })
	view := h.summary.View((*client.Client)(call.Client), time.Now(), []histogram.Series{{Reading: all}})
	for i, part := range r.parts {
		v := r.results[i]
		v.Reset(v.PMID, part.Type)
		switch part.Kind {
		case histogram.AllBucket:
			h.appendRanges(v, all, r.bucket.inDom, profile.of(r.bucket.inDom))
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

func (h *mergedHistogram) appendRanges(v *pdu.Vector, all histogram.Reading, d *inDom, wants func(int32) bool) {
	if h.cursor == nil {
		h.cursor = d.cache.Cursor()
	}
	h.cursor.Begin()
	defer h.cursor.End(true)
	for name, count := range all.Ranges() {
		if id, err := h.cursor.Add(name); err == nil && (wants == nil || wants(id)) {
			v.AddNumber(count)
			v.Instances = append(v.Instances, id)
		}
	}
}
