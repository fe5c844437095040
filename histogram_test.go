package pmda_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

func TestHistogramMetadata(t *testing.T) {
	var h pmda.Histogram
	source := h.Source(pmda.Metric{
		Name: "t.skew", Help: "clock skew\nAgainst the peer.", Units: pcp.Seconds, Sem: pcp.Instant,
		ID: pmda.FixedID(1, 5), Aliases: []string{"t.offset"},
	})
	h.Observe(-1)
	reg := registry(t, source)
	srv := pmdatest.StartHandler(t, pmda.Agent{Name: "t", Domain: domain, Timeout: time.Minute}, reg)
	c := srv.Client()
	for i, name := range []string{"t.offset.count", "t.offset.sum", "t.offset.bucket"} {
		d := c.Desc(name)
		equal(t, d.PMID, pcp.NewPMID(domain, 1, 5+i))
		equal(t, d.Sem == pcp.Counter && d.Units == pcp.Count, i != 1)
		equal(t, d.Sem == pcp.Instant && d.Units == pcp.Seconds, i == 1)
	}
	oneLine, long := c.Help("t.skew.sum")
	equal(t, oneLine, "clock skew: sum of the observations")
	equal(t, strings.Contains(long, "Against the peer."), true)
	buckets := c.Instances("t.skew.bucket")
	equal(t, fmt.Sprint(len(buckets), buckets[0], buckets[len(buckets)-1]), "17 {0 -inf-0.0001} {16 10-inf}")
	equal(t, len(srv.Check("slow")), 0)

	reg.Unregister(source)
	equal(t, len(c.Names("t")), 0)
	must(t, reg.Register(source))
	equal(t, pmdatest.Fetch[float64](c, "t.skew.sum"), -1)
}

func TestHistogramsOfAMap(t *testing.T) {
	var routes pmda.Map[pmda.Histogram]
	routes.Init = func(h *pmda.Histogram) { h.Bounds = []float64{1} }
	r := serve(t, registry(t, routes.Histograms(&pmda.InDom{Name: "t.route"}, pmda.Metric{Name: "t.h"}, itself[*pmda.Histogram])))
	routes.Get("GET /a-b").Observe(1)
	routes.Get("c").Observe(2)
	routes.Get("c").Observe(3)
	r.expect("0=1 1=2 | 0=1 1=5 | 0=1 1=0 2=0 3=2", "t.h.count", "t.h.sum", "t.h.bucket")
	routes.Delete("c")
	r.expect("0=1 | 0=1 1=0", "t.h.count", "t.h.bucket")
	inDom := r.desc("t.h.bucket").InDom
	instances, err := r.Instances(t.Context(), inDom)
	equal(t, fmt.Sprint(instances, err), "[{0 GET%20/a%2Db::-inf-1} {1 GET%20/a%2Db::1-inf}] <nil>")
	labels, err := r.InstanceLabels(t.Context(), inDom)
	equal(t, fmt.Sprint(labels[1], err), `{"row":"GET /a-b"} <nil>`)
}

func TestCountMatchesTheBucketsOfItsFetch(t *testing.T) {
	h := &pmda.Histogram{Bounds: []float64{1}}
	between := funcOf("t.observe", func() int { h.Observe(0); return 0 })
	r := serve(t, registry(t, h.Source(pmda.Metric{Name: "t.h"}), between))
	r.expect("0 | 0 | 0=0 1=0", "t.h.count", "t.observe", "t.h.bucket")
	r.expect("1 | 0 | 0=1 1=0", "t.h.count", "t.observe", "t.h.bucket")
}

func TestObserveDoesNotAllocate(t *testing.T) {
	var alone pmda.Histogram
	var routes pmda.Map[pmda.Histogram]
	equal(t, testing.AllocsPerRun(100, func() {
		alone.Observe(0.3)
		routes.Get("a").Observe(0.3)
	}), 0)
}

func TestBadHistogramsAreRefused(t *testing.T) {
	var routes pmda.Map[pmda.Histogram]
	m := pmda.Metric{Name: "t.h"}
	for source, want := range map[pmda.Source]string{
		(*pmda.Histogram)(nil).Source(m):                                                "is nil",
		routes.Histograms(&pmda.InDom{Name: "t"}, m, nil):                               "is nil",
		routes.Histograms(nil, m, itself[*pmda.Histogram]):                              "has no InDom",
		new(pmda.Histogram).Source(pmda.Metric{Name: "t.h", ID: pmda.FixedID(0, 1022)}): "out of range",
	} {
		if err := new(pmda.Registry).Register(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBucketsEscapeARowOnce(t *testing.T) {
	routes := pmda.Map[pmda.Histogram]{Init: func(h *pmda.Histogram) { h.Bounds = []float64{1} }}
	for _, name := range []string{pcp.InstanceName("GET /a", "200"), "b c", "b%20c"} {
		routes.Get(name)
	}
	r := serve(t, registry(t, routes.Histograms(&pmda.InDom{Name: "t.route"}, pmda.Metric{Name: "t.h"}, itself[*pmda.Histogram])))
	instances, err := r.Instances(t.Context(), r.desc("t.h.bucket").InDom)
	must(t, err)
	equal(t, fmt.Sprint(instances[1], instances[3], instances[5]), "{1 GET%20/a::200::1-inf} {3 b%20c%::1-inf} {5 b%20c::1-inf}")
}

func TestRowThatComesBackIsCountedAfresh(t *testing.T) {
	routes := pmda.Map[pmda.Histogram]{Init: func(h *pmda.Histogram) { h.Bounds = []float64{4} }}
	r := serve(t, registry(t, routes.Histograms(&pmda.InDom{Name: "t.route"}, pmda.Metric{Name: "t.h"}, itself[*pmda.Histogram])))
	for n := 1; n <= 3; n++ {
		routes.Get("a").Observe(1)
		r.expect(fmt.Sprintf("%d | %[1]d | 0=2", n), "t.h.all.count", "t.h.all.sum", "t.h.p50")
		routes.Delete("a")
	}
}
