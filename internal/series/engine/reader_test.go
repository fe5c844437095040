package engine

import (
	"context"
	"iter"
	"maps"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/labelset"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// A latency is one histogram, whose series has a label of its own with the name of the bound.
type latency struct{ histogram.Reading }

var ownBound = labelset.Pack([]labelset.Label{{Name: Bound, Value: "mine"}})

func (l *latency) Each(_ *Desc, _ time.Time, visit func(Sample)) {
	visit(Sample{Text: ownBound, Value: Value(l.Count())})
}

func (l *latency) Histograms(time.Time) iter.Seq2[packed.Text, histogram.Series] {
	return maps.All(map[packed.Text]histogram.Series{ownBound: {Name: ownBound.Name(), Reading: l.Reading}})
}

func TestAComputedHistogramIsServedUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	s, l := NewSet("app", quota.Amount{}), &latency{histogram.Reading{Bounds: []float64{0.1, 1, 2}, Counts: []float64{180, 0, 20, 0}}}
	s.TakeUpdates(time.Nanosecond)
	c := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error { return reg.Register(s.Updated()) }).Client()
	w := s.Update()
	count := w.Compute(&Desc{Family: "wait", Suffix: ".count", Type: pcp.TypeUint64, Sem: pcp.Counter, Instances: true}, l)
	buckets := w.Compute(&Desc{Family: "wait", Suffix: ".bucket", Type: pcp.TypeUint64, Sem: pcp.Counter, Step: Bound}, l)
	w.Summarize(buckets, count, nil, 0)
	w.Done()

	want := map[string]uint64{"le:mine,le:0.1": 180, "le:mine,le:1": 180, "le:mine,le:2": 200, "le:mine,le:+Inf": 200}
	if got := pmdatest.FetchInstances[uint64](c, "app.wait.bucket"); !maps.Equal(got, want) {
		t.Errorf("the buckets are %v, want %v", got, want)
	}
	labels := map[string]string{}
	for _, label := range c.Labels("app.wait.bucket", "le:mine,le:2") {
		labels[label.Name()] = label.Text()
	}
	if labels["le"] != "2" || labels["exported_le"] != "mine" {
		t.Errorf("a bucket has the labels %v", labels)
	}
	if got := pmdatest.Fetch[float64](c, "app.wait.all.p99"); got != 1.9 {
		t.Errorf("the p99 is %v, want 1.9", got)
	}

	w = s.Update()
	w.Remove(count)
	w.Remove(buckets)
	w.Done()
	if names, held := c.Names("app"), s.quota.Held(); len(names) > 0 || held != (quota.Amount{}) || len(w.summaries) > 0 {
		t.Errorf("%q are left, with %v and %d summaries", names, held, len(w.summaries))
	}
}
