package prombridge_test

import (
	"math"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

func TestCountersAndGauges(t *testing.T) {
	t.Parallel()
	prom := prometheus.NewRegistry()
	sent := promauto.With(prom).NewCounterVec(prometheus.CounterOpts{Name: "sent_bytes_total", Help: "bytes sent\nHeaders count too."}, []string{"method", "code"})
	sent.WithLabelValues("GET", "200").Add(7)
	sent.WithLabelValues("PUT", "500").Add(1.5)
	promauto.With(prom).NewGauge(prometheus.GaugeOpts{Name: "thread_count", Help: "threads"}).Set(math.Inf(-1))
	srv, c := serve(t, prom)

	wantDesc(t, c, "app.sent_bytes_total", pcp.Counter, pcp.Bytes)
	wantValues(t, c, "app.sent_bytes_total", values{"code:200,method:GET": 7, "code:500,method:PUT": 1.5})
	if got, want := c.Labels("app.sent_bytes_total", "code:500,method:PUT").String(), `{"agent":"app","code":"500","method":"PUT"}`; got != want {
		t.Errorf("labels are %s, want %s", got, want)
	}
	if oneLine, long := c.Help("app.sent_bytes_total"); oneLine != "bytes sent" || long != "Headers count too." {
		t.Errorf("help is %q and %q", oneLine, long)
	}
	wantDesc(t, c, "app.thread_count", pcp.Instant, pcp.Count)
	wantValue(t, c, "app.thread_count", math.Inf(-1))
	if broken := srv.Check(); len(broken) > 0 {
		t.Errorf("rules broken: %v", broken)
	}
}

func TestSemanticsAndUnits(t *testing.T) {
	t.Parallel()
	const counter, gauge, untyped = dto.MetricType_COUNTER, dto.MetricType_GAUGE, dto.MetricType_UNTYPED
	cases := []struct {
		name, unit string
		typ        dto.MetricType
		sem        pcp.Sem
		units      pcp.Units
	}{
		{"jobs_total", "", counter, pcp.Counter, pcp.Count},
		{"cpu_seconds_total", "", counter, pcp.Counter, pcp.Seconds},
		{"energy_joules_total", "", counter, pcp.Counter, 0},
		{"mem_total_bytes", "", gauge, pcp.Instant, pcp.Bytes},
		{"lag_milliseconds", "", gauge, pcp.Instant, pcp.Milliseconds},
		{"link_bytes_per_second", "", gauge, pcp.Instant, pcp.Bytes.Per(pcp.Seconds)},
		{"link_bits_per_second", "", gauge, pcp.Instant, 0},
		{"jobs_per_minute", "", gauge, pcp.Instant, pcp.Count.Per(pcp.Minutes)},
		{"bytes_written_seconds", "", gauge, pcp.Instant, pcp.Seconds},
		{"room_celsius", "", gauge, pcp.Instant, pcp.Celsius},
		{"depth", "", gauge, pcp.Instant, 0},
		{"age", "seconds", gauge, pcp.Instant, pcp.Seconds},
		{"old_total", "", untyped, pcp.Counter, pcp.Count},
		{"old_seconds_count", "", untyped, pcp.Counter, pcp.Count},
		{"old_level", "", untyped, pcp.Instant, 0},
	}
	var families []*dto.MetricFamily
	for _, tc := range cases {
		f := family(tc.name, tc.typ, value(3))
		f.Unit = &tc.unit
		families = append(families, f)
	}
	_, c := serve(t, new(script).set(nil, families...))
	for _, tc := range cases {
		wantDesc(t, c, "app."+tc.name, tc.sem, tc.units)
		wantValue(t, c, "app."+tc.name, 3)
	}
}

func TestClassicHistogramAndSummary(t *testing.T) {
	t.Parallel()
	prom := prometheus.NewRegistry()
	h := promauto.With(prom).NewHistogramVec(prometheus.HistogramOpts{
		Name: "wait_seconds", Help: "waits", Buckets: []float64{0.5, 2}, NativeHistogramBucketFactor: 1.1,
	}, []string{"op"})
	s := promauto.With(prom).NewSummary(prometheus.SummaryOpts{Name: "size_bytes", Help: "sizes", Objectives: map[float64]float64{0.5: 0.01}})
	bare := promauto.With(prom).NewSummary(prometheus.SummaryOpts{Name: "bare", Help: "no quantiles"})
	for _, v := range []float64{0.5, 1, 8} {
		// An exemplar above the last bound makes the client list a +Inf bucket itself.
		h.WithLabelValues("get").(prometheus.ExemplarObserver).ObserveWithExemplar(v, prometheus.Labels{"trace": "1"})
		s.Observe(v)
		bare.Observe(v)
	}
	srv, c := serve(t, prom)

	wantNames(t, c, "app.bare_count", "app.bare_sum", "app.size_bytes", "app.size_bytes_count", "app.size_bytes_sum",
		"app.wait_seconds.all.bucket", "app.wait_seconds.all.count", "app.wait_seconds.all.p50", "app.wait_seconds.all.p90",
		"app.wait_seconds.all.p99", "app.wait_seconds.all.sum", "app.wait_seconds.p50", "app.wait_seconds.p90", "app.wait_seconds.p99",
		"app.wait_seconds_bucket", "app.wait_seconds_count", "app.wait_seconds_sum")
	wantValues(t, c, "app.wait_seconds_bucket", values{"op:get,le:0.5": 1, "op:get,le:2": 2, "op:get,le:+Inf": 3})
	wantValues(t, c, "app.wait_seconds_count", values{"op:get": 3})
	wantValues(t, c, "app.wait_seconds_sum", values{"op:get": 9.5})
	wantValues(t, c, "app.wait_seconds.p50", values{"op:get": 1.25})
	wantValue(t, c, "app.wait_seconds.all.p99", 2)
	wantValue(t, c, "app.wait_seconds.all.sum", 9.5)
	wantDesc(t, c, "app.wait_seconds.p50", pcp.Instant, pcp.Seconds)
	wantDesc(t, c, "app.wait_seconds_bucket", pcp.Counter, pcp.Count)
	wantDesc(t, c, "app.wait_seconds_count", pcp.Counter, pcp.Count)
	wantDesc(t, c, "app.wait_seconds_sum", pcp.Counter, pcp.Seconds)
	if c.Desc("app.wait_seconds_sum").InDom != c.Desc("app.wait_seconds_count").InDom {
		t.Error("a client cannot divide the sum by the count: their instance domains differ")
	}
	wantValues(t, c, "app.size_bytes", values{"quantile:0.5": 1})
	wantValue(t, c, "app.size_bytes_count", 3)
	wantValue(t, c, "app.size_bytes_sum", 9.5)
	wantDesc(t, c, "app.size_bytes", pcp.Instant, pcp.Bytes)
	wantDesc(t, c, "app.size_bytes_sum", pcp.Counter, pcp.Bytes)
	srv.Check()
}

func TestNativeHistogram(t *testing.T) {
	t.Parallel()
	prom := prometheus.NewRegistry()
	h := promauto.With(prom).NewHistogram(prometheus.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 2, NativeHistogramZeroThreshold: 0.25})
	_, c := serve(t, prom)
	wantValues(t, c, "app.h_bucket", values{"le:+Inf": 0})
	for _, v := range []float64{-3, 0, 1.5, 2, 3, 100, math.Inf(1), math.NaN()} {
		h.Observe(v)
	}
	wantValues(t, c, "app.h_bucket", values{
		"le:-4.000000000000001": 0, "le:-2.0000000000000004": 1, "le:-0.25000000000000006": 1, "le:0.25": 2,
		"le:1": 2, "le:2": 4, "le:4": 5, "le:64": 5, "le:128": 6, "le:+Inf": 8,
	})
	wantValue(t, c, "app.h_count", 8)
}

func TestGaugeHistogramWithFractionalCounts(t *testing.T) {
	t.Parallel()
	_, c := serve(t, new(script).set(nil, family("queued_bytes", dto.MetricType_GAUGE_HISTOGRAM, &dto.Metric{Histogram: &dto.Histogram{
		SampleCountFloat: new(2.0), SampleSum: new(5.0), Schema: new(int32(0)),
		PositiveSpan:  []*dto.BucketSpan{{Offset: new(int32(1)), Length: new(uint32(math.MaxUint32))}},
		PositiveCount: []float64{0.5, 1.5},
	}})))
	wantValues(t, c, "app.queued_bytes_bucket", values{"le:1": 0, "le:2": 0.5, "le:4": 2, "le:+Inf": 2})
	wantDesc(t, c, "app.queued_bytes_bucket", pcp.Instant, pcp.Count)
	wantDesc(t, c, "app.queued_bytes_sum", pcp.Instant, pcp.Bytes)
}

func TestStandardCollectors(t *testing.T) {
	t.Parallel()
	prom := prometheus.NewRegistry()
	prom.MustRegister(collectors.NewGoCollector(), collectors.NewBuildInfoCollector())
	srv, c := serve(t, prom)
	if n := pmdatest.Fetch[float64](c, "app.go_goroutines"); n < 2 {
		t.Errorf("%v goroutines", n)
	}
	srv.Check()
}
