package series_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/series"
)

var (
	options = series.Options{Prefix: "app"}
	hits    = series.Family{Name: "hits", Help: "requests", Units: pcp.Count}
)

func serve(t testing.TB, source pmda.Source) (*pmdatest.Server, *pmdatest.Client) {
	t.Helper()
	agent := pmda.Agent{Name: "app", Domain: 482, Timeout: time.Minute}
	srv := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error { return reg.Register(source) })
	return srv, srv.Client()
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want[T pcp.Native](t *testing.T, c *pmdatest.Client, metric, want string) {
	t.Helper()
	if got := fmt.Sprint(pmdatest.FetchInstances[T](c, metric)); got != "map["+want+"]" {
		t.Errorf("%s is %s, want %s", metric, got, want)
	}
}

func label(name, value string) series.Label { return series.Label{Name: name, Value: value} }

func TestUpdates(t *testing.T) {
	t.Parallel()
	set, source := series.New(options)
	_, c := serve(t, source)
	must(t,
		set.Add(hits, 1, label("method", "GET"), label("code", "200")),
		set.Add(hits, 2, label("code", "200"), label("user", ""), label("method", "GET")),
		set.Counter(hits, 7, label("path", "/a b")),
		set.Gauge(series.Family{Name: "queue:depth"}, -1.5))
	want[float64](t, c, "app.hits", "code:200,method:GET:3 path:/a%20b:7")
	if got := pmdatest.Fetch[float64](c, "app.queue.depth"); got != -1.5 {
		t.Errorf("the gauge is %v", got)
	}
	if d, labels := c.Desc("app.hits"), c.Labels("app.hits", "path:/a%20b"); d.Sem != pcp.Counter || d.Units != pcp.Count || !slices.Contains(labels, pcp.NewLabel("path", "/a b")) {
		t.Errorf("descriptor %v and labels %v", d, labels)
	}
}

func TestBadValuesAreRefusedAndLogged(t *testing.T) {
	t.Parallel()
	set, source := series.New(options)
	srv, c := serve(t, source)
	must(t, set.Add(hits, 1))
	for cause, err := range map[string]error{
		"another type":  set.Gauge(hits, 1),
		"-1 cannot":     set.Add(hits, -1),
		"NaN cannot":    set.Add(hits, math.NaN()),
		"no name":       set.Gauge(series.Family{}, 1),
		"need 2 counts": set.Histogram(hits, series.Buckets{Bounds: []float64{1}}),
		"do not ascend": set.Histogram(hits, series.Buckets{Bounds: []float64{2, 1}, Counts: []uint64{0, 0, 0}}),
	} {
		if got := pmdatest.Fetch[float64](c, "app.hits"); got != 1 || err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(srv.Log(), cause) {
			t.Errorf("%s: the error is %v and the value %v, with the log\n%s", cause, err, got, srv.Log())
		}
	}
	if err := new(series.Set).Gauge(hits, 1); err == nil {
		t.Error("a zero Set took a value")
	}
}

func TestLimitSparesLivingSeriesAndExpiryMakesRoom(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		set, _ := series.New(series.Options{Prefix: "app", MaxSeries: 2, Expire: time.Minute})
		must(t, set.Add(hits, 1, label("k", "stays")), set.Add(hits, 1, label("k", "goes")))
		for range 2 {
			if err := set.Add(hits, 1, label("k", "new")); !errors.Is(err, pcp.ErrTooBig) {
				t.Errorf("over the limit: %v", err)
			}
			time.Sleep(35 * time.Second)
			must(t, set.Add(hits, 1, label("k", "stays")))
		}
		must(t, set.Add(hits, 1, label("k", "new")))
	})
}

func TestExpiredFamilyLeavesTheListing(t *testing.T) {
	t.Parallel()
	set, source := series.New(series.Options{Prefix: "app", Expire: time.Second})
	_, c := serve(t, source)
	must(t, set.Add(hits, 1))
	for deadline := time.Now().Add(time.Minute); len(c.Names("app")) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is still listed")
		}
	}
}

func TestSnapshotsReplaceEachOther(t *testing.T) {
	t.Parallel()
	var document atomic.Pointer[string]
	var kept atomic.Pointer[series.Set]
	_, c := serve(t, series.Gather(options, func(_ context.Context, set *series.Set) error {
		kept.Store(set)
		return set.JSON(strings.NewReader(*document.Load()))
	}))
	document.Store(new(`{"up": true, "text": "x", "disk": [{"used": 7}, {"used": 9}], "grid": [[1], [2, 3]], "a-b": {"c": null, "d": 1e3}}`))
	if got := fmt.Sprint(slices.Sorted(slices.Values(c.Names("app")))); got != "[app.a_b.d app.disk.used app.grid app.up]" {
		t.Errorf("names are %s", got)
	}
	want[float64](t, c, "app.disk.used", "index:0:7 index:1:9")
	want[float64](t, c, "app.grid", "index:0,index2:0:1 index:1,index2:0:2 index:1,index2:1:3")

	document.Store(new(`{"disk": [{"used": 8}`))
	if err := c.FetchError("app.disk.used"); err == nil {
		t.Error("a document that is cut short gave values")
	}
	document.Store(new(`{"disk": [{"used": 8}]}`))
	want[float64](t, c, "app.disk.used", "index:0:8")
	if names, err := c.Names("app"), kept.Load().Gauge(hits, 1); len(names) != 1 || err == nil {
		t.Errorf("names are %q, and a value after the call gives %v", names, err)
	}
}

func TestFamilyThatHasGoneMakesRoomThoughReadReportsTheLimit(t *testing.T) {
	t.Parallel()
	var name atomic.Pointer[string]
	_, c := serve(t, series.Gather(series.Options{Prefix: "app", MaxSeries: 1}, func(_ context.Context, set *series.Set) error {
		return set.Gauge(series.Family{Name: *name.Load()}, 1)
	}))
	name.Store(new("old"))
	must(t, c.FetchError("app.old"))
	name.Store(new("new"))
	c.Names("app")
	if got := fmt.Sprint(c.Names("app"), pmdatest.Fetch[float64](c, "app.new")); got != "[app.new] 1" {
		t.Errorf("got %s", got)
	}
}

func TestAddUnderGatherStartsAgain(t *testing.T) {
	t.Parallel()
	_, c := serve(t, series.Gather(options, func(_ context.Context, set *series.Set) error {
		return errors.Join(set.Add(hits, 1, label("k", "v")), set.Add(hits, 2, label("k", "v")))
	}))
	want[float64](t, c, "app.hits", "k:v:3")
	want[float64](t, c, "app.hits", "k:v:3")
}

func TestHistogramTotalsOutliveTheirSeries(t *testing.T) {
	t.Parallel()
	var routes sync.Map
	_, c := serve(t, series.Gather(options, func(_ context.Context, set *series.Set) (err error) {
		for route, counts := range routes.Range {
			b := series.Buckets{Bounds: []float64{0.1, 1, 2}, Counts: counts.([]uint64), Sum: 10}
			err = errors.Join(err, set.Histogram(series.Family{Name: "wait", Units: pcp.Seconds}, b, label("le", route.(string))))
		}
		return err
	}))
	routes.Store("a", []uint64{180, 0, 20, 0})
	routes.Store("b", []uint64{0, 0, 0, 0})
	want[float64](t, c, "app.wait.p99", "le:a:1.9")
	want[uint64](t, c, "app.wait.all.bucket", "-inf-0.1:180 0.1-1:0 1-2:20 2-inf:0")
	want[float64](t, c, "app.wait.p99", "")

	routes.Clear()
	if names := c.Names("app"); len(names) > 0 {
		t.Errorf("%q outlive their series", names)
	}
	routes.Store("b", []uint64{0, 4, 0, 0})
	want[float64](t, c, "app.wait.p50", "le:b:0.55")
	if count, sum := pmdatest.Fetch[uint64](c, "app.wait.all.count"), pmdatest.Fetch[float64](c, "app.wait.all.sum"); count != 204 || sum != 20 {
		t.Errorf("count %d and sum %v", count, sum)
	}
}

func TestHistogramThatChangesItsBounds(t *testing.T) {
	t.Parallel()
	set, source := series.New(options)
	_, c := serve(t, source)
	wait := series.Family{Name: "wait"}
	must(t, set.Histogram(wait, series.Buckets{Bounds: []float64{1, 4}, Counts: []uint64{100, 0, 0}}, label("k", "v")))
	want[float64](t, c, "app.wait.p50", "k:v:0.5")
	must(t, c.FetchError("app.wait.all.count"))
	for n := range uint64(2) { // Its program has restarted.
		must(t, set.Histogram(wait, series.Buckets{Bounds: []float64{4}, Counts: []uint64{n + 1, 0}}, label("k", "v")))
		want[float64](t, c, "app.wait.p50", "k:v:2")
		if got := pmdatest.Fetch[uint64](c, "app.wait.all.count"); got != n+101 {
			t.Errorf("%d observations, want %d", got, n+101)
		}
	}
}

func TestHistogramCutShortByALimitHasNoPercentiles(t *testing.T) {
	t.Parallel()
	set, source := series.New(series.Options{Prefix: "app", MaxSeries: 6})
	_, c := serve(t, source)
	b := series.Buckets{Bounds: []float64{1, 2}, Counts: []uint64{1, 99, 0}}
	must(t, set.Histogram(hits, b, label("k", "fits")))
	if err := set.Histogram(hits, b, label("k", "cut")); !errors.Is(err, pcp.ErrTooBig) {
		t.Errorf("over the limit: %v", err)
	}
	if got := pmdatest.FetchInstances[float64](c, "app.hits.p99"); len(got) != 1 {
		t.Errorf("the percentiles are %v", got)
	}
}

func TestJSONIsReadWhole(t *testing.T) {
	t.Parallel()
	set, source := series.New(options)
	srv, c := serve(t, source)
	for _, document := range []string{"", `{"n": 1} {"n": 2}`, "404 page not found"} {
		if err := set.JSON(strings.NewReader(document)); err == nil {
			t.Errorf("%q was taken for a document", document)
		}
	}
	must(t, set.JSON(strings.NewReader("\uFEFF{\"ok\": 1}\r\n")))
	must(t, set.JSON(strings.NewReader(`{"`+strings.Repeat("k", 1<<20)+`": {"a": 1, "b": 2}}`)))
	if names := c.Names("app"); fmt.Sprint(names) != "[app.ok]" || !strings.Contains(srv.Log(), "bytes") {
		t.Errorf("names are %q, with the log\n%s", names, srv.Log())
	}
}

func TestKeysWithOneNameAlwaysGiveTheSameValue(t *testing.T) {
	t.Parallel()
	_, c := serve(t, series.Gather(options, func(_ context.Context, set *series.Set) error {
		return set.JSON(strings.NewReader(`{"a.b": 2, "a": {"b": 1}}`))
	}))
	for range 50 {
		if got := pmdatest.Fetch[float64](c, "app.a.b"); got != 1 {
			t.Fatalf("got %v", got)
		}
	}
}

func TestNameDoesNotKeepItsDocumentAlive(t *testing.T) {
	set, _ := series.New(options)
	before := liveHeap()
	must(t, set.Gauge(series.Family{Name: strings.Repeat("x", 16<<20)[:5]}, 1))
	if kept := liveHeap() - before; kept > 8<<20 {
		t.Errorf("%d bytes are kept", kept)
	}
	runtime.KeepAlive(set)
}

func TestOwnMetricsKeepTheNamesOfDerivedOnes(t *testing.T) {
	t.Parallel()
	set, source := series.New(options)
	_, c := serve(t, source)
	must(t, set.Histogram(series.Family{Name: "wait"}, series.Buckets{Bounds: []float64{2}, Counts: []uint64{2, 0}}))
	c.Names("app")
	must(t, set.Gauge(series.Family{Name: "wait.p99"}, 42))
	if got, names := pmdatest.Fetch[float64](c, "app.wait.p99"), c.Names("app"); got != 42 || len(names) != 13 {
		t.Errorf("the gauge is %v, among %q", got, names)
	}
}

func TestConcurrentUpdatesAllCount(t *testing.T) {
	t.Parallel()
	set, source := series.New(options)
	_, c := serve(t, source)
	must(t, set.Add(hits, 0, label("k", "0")))
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for i := range 1000 {
				_ = set.Add(hits, 1, label("k", strconv.Itoa(i%2)))
				_ = set.Histogram(series.Family{Name: "h"}, series.Buckets{Counts: []uint64{uint64(i)}}, label("k", strconv.Itoa(i%50)))
			}
		})
	}
	for range 20 {
		for _, name := range c.Names("app") {
			must(t, c.FetchError(name))
		}
	}
	writers.Wait()
	want[float64](t, c, "app.hits", "k:0:2000 k:1:2000")
}

// fill gives families of 2,000 series, with five labels each, a value.
func fill(set *series.Set, n int) {
	labels := []series.Label{{Name: "code"}, {Name: "host"}, {Name: "method"}, {Name: "path"}, {Name: "region"}}
	for i := range n {
		labels[0].Value, labels[1].Value, labels[2].Value = []string{"200", "404"}[i%2], words[i/2%10], []string{"GET", "POST"}[i/20%2]
		labels[3].Value, labels[4].Value = words[i/40%50], "eu-west"
		_ = set.Gauge(series.Family{Name: words[i/2000]}, float64(i), labels...)
	}
}

var words = func() (words [1000]string) {
	for i := range words {
		words[i] = fmt.Sprintf("word%03d", i)
	}
	return words
}()

func TestKnownSeriesAllocateNothing(t *testing.T) {
	set, _ := series.New(options)
	b := series.Buckets{Bounds: []float64{1, 2}, Counts: []uint64{1, 2, 3}}
	if n := testing.AllocsPerRun(200, func() {
		fill(set, 100)
		_ = set.Add(hits, 1, label("k", "v"))
		_ = set.Histogram(series.Family{Name: "h"}, b, label("k", "v"))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// BenchmarkMemory gives the heap that a series keeps, with its saved id, once it has been served for a while.
func BenchmarkMemory(b *testing.B) {
	const n, fetches = 60_000, 5
	for b.Loop() {
		source := series.Gather(options, func(_ context.Context, set *series.Set) error { fill(set, n); return nil })
		agent := pmda.Agent{Name: "app", Domain: 482, Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}
		before := liveHeap()
		c := pmdatest.Start(b, agent, func(_ context.Context, reg *pmda.Registry) error { return reg.Register(source) }).Client()
		for _, name := range slices.Repeat(c.Names("app"), fetches) {
			must(b, c.FetchError(name))
		}
		b.ReportMetric(float64(liveHeap()-before)/n, "B/series")
	}
}

func BenchmarkKnownSeries(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			set, _ := series.New(options)
			fill(set, n)
			for b.Loop() {
				fill(set, n)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/series")
		})
	}
}

// BenchmarkPercentiles has clients take turns to fetch a histogram's p99 for each series.
func BenchmarkPercentiles(b *testing.B) {
	for _, size := range [][2]int{{1000, 1}, {10_000, 1}, {10_000, 100}} {
		b.Run(fmt.Sprintf("%d_series/%d_clients", size[0], size[1]), func(b *testing.B) {
			set, source := series.New(options)
			buckets := series.Buckets{Bounds: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}, Counts: make([]uint64, 10)}
			observe := func(round int) {
				buckets.Counts[round%10]++
				for i := range size[0] {
					must(b, set.Histogram(hits, buckets, label("route", strconv.Itoa(i))))
				}
			}
			observe(0)
			srv, _ := serve(b, source)
			clients := make([]*pmdatest.Client, size[1])
			for i := range clients {
				clients[i] = srv.Client()
				must(b, clients[i].FetchError("app.hits.p99"))
			}
			for round := 0; b.Loop(); round++ {
				b.StopTimer()
				observe(round)
				b.StartTimer()
				must(b, clients[round%len(clients)].FetchError("app.hits.p99"))
			}
			b.ReportMetric(float64(liveHeap())/1e6, "MB")
		})
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`1`, `{"":{"":[[true]]}}`, `{"a":1,"a.b":2,"A b":[1]}`, strings.Repeat("[", 40) + "1" + strings.Repeat("]", 40)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, document string) {
		set, source := series.New(options)
		err := set.JSON(strings.NewReader(document))
		_, c := serve(t, source)
		for _, name := range c.Names("app") {
			must(t, err, c.FetchError(name))
		}
	})
}
