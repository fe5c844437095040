package otelbridge_test

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

var agent = pmda.Agent{Name: "app", Domain: 482, Timeout: 30 * time.Second}

// A rig is a MeterProvider whose metrics are served below "app".
type rig struct {
	*pmdatest.Client
	metric.Meter
	t        *testing.T
	srv      *pmdatest.Server
	provider *sdk.MeterProvider
}

func serve(t *testing.T, options ...sdk.ManualReaderOption) rig {
	t.Helper()
	t.Parallel()
	reader, source := otelbridge.New("app", options...)
	provider := sdk.NewMeterProvider(sdk.WithReader(reader),
		sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"), attribute.Int("process.pid", 7))))
	srv := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(source)
	})
	return rig{srv.Client(), provider.Meter("lib"), t, srv, provider}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantValues[T int64 | uint64 | float64](r rig, name string, want map[string]T) {
	r.t.Helper()
	if got := pmdatest.FetchInstances[T](r.Client, name); !maps.Equal(got, want) {
		r.t.Errorf("%s = %v, want %v", name, got, want)
	}
}

func (r rig) wantDesc(name string, sem pcp.Sem, units pcp.Units) {
	r.t.Helper()
	if d := r.Desc(name); d.Sem != sem || d.Units != units {
		r.t.Errorf("%s is %v in %v, want %v in %v", name, d.Sem, d.Units, sem, units)
	}
}

func (r rig) wantLog(text string) {
	r.t.Helper()
	if !strings.Contains(r.srv.Log(), text) {
		r.t.Errorf("the log lacks %q", text)
	}
}

var get = metric.WithAttributes(attribute.String("http.method", "GET"), attribute.Int("code", 200))

func TestSumsAndGauges(t *testing.T) {
	r := serve(t, sdk.WithTemporalitySelector(func(sdk.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality }))
	sent := must(r.Int64Counter("net.sent", metric.WithUnit("By"), metric.WithDescription("bytes sent")))
	sent.Add(t.Context(), 1<<60)
	must(r.Float64UpDownCounter("jobs")).Add(t.Context(), -1.5)
	must(r.Float64Gauge("load")).Record(t.Context(), 0.25, get)

	wantValues(r, "app.net.sent", map[string]int64{"(empty)": 1 << 60})
	desc := r.Desc("app.net.sent")
	sent.Add(t.Context(), 1)
	sent.Add(t.Context(), 2, get)
	wantValues(r, "app.net.sent", map[string]int64{"(empty)": 1<<60 + 1, "code:200,http.method:GET": 2})
	if r.Desc("app.net.sent") != desc {
		t.Error("the first attributes changed the descriptor")
	}
	wantValues(r, "app.jobs", map[string]float64{"(empty)": -1.5})
	wantValues(r, "app.load", map[string]float64{"code:200,http.method:GET": 0.25})
	r.wantDesc("app.net.sent", pcp.Counter, pcp.Bytes)
	r.wantDesc("app.jobs", pcp.Instant, pcp.Count)
	r.wantDesc("app.load", pcp.Instant, 0)
	if oneLine, _ := r.Help("app.net.sent"); oneLine != "bytes sent" {
		t.Errorf("help is %q", oneLine)
	}
	const labels = `{"agent":"app","code":200,"http_method":"GET","otel_scope_name":"lib","otel_unit":"By","process_pid":7,"service_name":"shop"}`
	if got := r.Labels("app.net.sent", "code:200,http.method:GET").String(); got != labels {
		t.Errorf("labels are %s, want %s", got, labels)
	}
	r.srv.Check()
}

func TestUnits(t *testing.T) {
	r := serve(t)
	for unit, want := range map[string]pcp.Units{
		"s": pcp.Seconds, "ms": pcp.Milliseconds, "KiBy": pcp.KiB, "kBy": 0, "Cel": pcp.Celsius, "1": 0, "%": 0, "furlong": 0,
		"{request}": pcp.Count, "{in/out}": pcp.Count, "By{sent}": pcp.Bytes, "seconds": pcp.Seconds,
		"By/s": pcp.Bytes.Per(pcp.Seconds), "{op}/s": pcp.Count.Per(pcp.Seconds), "1/min": pcp.Count.Per(pcp.Minutes),
		"By/{op}": pcp.Bytes.Per(pcp.Count), "bit/s": 0, "ms/s": 0, "By/": 0, "By/s/s": 0,
		"By{rx/tx}": pcp.Bytes, "{in/out}/s": pcp.Count.Per(pcp.Seconds), "By{a/b}/s{c/d}": pcp.Bytes.Per(pcp.Seconds),
	} {
		name := "g" + hex.EncodeToString([]byte(unit))
		must(r.Int64Gauge(name, metric.WithUnit(unit))).Record(t.Context(), 1)
		r.wantDesc("app."+name, pcp.Instant, want)
	}
}

func TestHistogram(t *testing.T) {
	r := serve(t)
	h := must(r.Float64Histogram("wait", metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(0.5, 2)))
	for _, v := range []float64{0.5, 1, 8} {
		h.Record(t.Context(), v, metric.WithAttributes(attribute.String("le", "mine")))
	}
	wantValues(r, "app.wait.bucket", map[string]uint64{"le:mine,le:0.5": 1, "le:mine,le:2": 2, "le:mine,le:+Inf": 3})
	wantValues(r, "app.wait.count", map[string]uint64{"le:mine": 3})
	for part, want := range map[string]float64{"sum": 9.5, "min": 0.5, "max": 8} {
		wantValues(r, "app.wait."+part, map[string]float64{"le:mine": want})
	}
	r.wantDesc("app.wait.bucket", pcp.Counter, pcp.Count)
	r.wantDesc("app.wait.count", pcp.Counter, pcp.Count)
	r.wantDesc("app.wait.sum", pcp.Counter, pcp.Seconds)
	r.wantDesc("app.wait.max", pcp.Instant, pcp.Seconds)
	if got := r.Labels("app.wait.bucket", "le:mine,le:2").String(); !strings.Contains(got, `"exported_le":"mine","le":"2"`) {
		t.Errorf("labels are %s", got)
	}
	r.srv.Check()
}

func TestExponentialHistogramCoarsens(t *testing.T) {
	r := serve(t, sdk.WithAggregationSelector(func(sdk.InstrumentKind) sdk.Aggregation {
		return sdk.AggregationBase2ExponentialHistogram{MaxSize: 4, MaxScale: 20, NoMinMax: true}
	}))
	h := must(r.Int64Histogram("size"))
	h.Record(t.Context(), 2)
	wantValues(r, "app.size.bucket", map[string]uint64{"le:1.8340080864093424": 0, "le:2": 1, "le:+Inf": 1})
	for _, v := range []int64{0, 3, 16} {
		h.Record(t.Context(), v)
	}
	wantValues(r, "app.size.bucket", map[string]uint64{"le:0": 1, "le:1": 1, "le:2": 2, "le:4": 3, "le:8": 3, "le:16": 4, "le:+Inf": 4})
	wantValues(r, "app.size.sum", map[string]float64{"(empty)": 21})
	if got := r.Names("app"); len(got) != 3+9 {
		t.Errorf("names are %q, want no min or max", got)
	}
}

type producer []metricdata.Metrics

func (p producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	return []metricdata.ScopeMetrics{{Metrics: p}}, nil
}

func TestProducers(t *testing.T) {
	r := serve(t, sdk.WithProducer(producer{
		{Name: "rpc", Unit: "s", Data: metricdata.Summary{DataPoints: []metricdata.SummaryDataPoint{
			{Count: 4, Sum: 10, QuantileValues: []metricdata.QuantileValue{{Quantile: 0.99, Value: 6}}},
		}}},
		{Name: "step", Data: metricdata.Sum[int64]{Temporality: metricdata.DeltaTemporality}},
		{Name: "void"},
	}))
	wantValues(r, "app.rpc.quantile", map[string]float64{"quantile:0.99": 6})
	wantValues(r, "app.rpc.count", map[string]uint64{"(empty)": 4})
	wantValues(r, "app.rpc.sum", map[string]float64{"(empty)": 10})
	r.wantDesc("app.rpc.quantile", pcp.Instant, pcp.Seconds)
	r.wantLog("delta temporality")
	r.wantLog("unknown aggregation")
}

// newerValues have types that the oldest supported OpenTelemetry lacks.
var newerValues []attribute.Value

func TestAttributesOfDifferentTypesStayApart(t *testing.T) {
	r := serve(t)
	one, text := attribute.IntValue(1), attribute.StringValue
	values := []attribute.Value{
		{}, one, text("1"), text("'1'"), attribute.Float64Value(1), text("1.0"), attribute.Float64Value(1e21), text("1e+21"),
		attribute.Float64Value(math.Inf(1)), text("+Inf"), attribute.BoolValue(true), text("true"), text(""), text("empty[]"),
		attribute.IntSliceValue([]int{1}), attribute.Float64SliceValue([]float64{1}),
		attribute.StringSliceValue(nil), attribute.StringSliceValue([]string{""}), attribute.BoolSliceValue(nil),
		attribute.StringSliceValue([]string{"a", "b"}), attribute.StringSliceValue([]string{"a,b"}),
	}
	values = append(values, newerValues...)
	g := must(r.Int64Gauge("g"))
	for i, v := range values {
		g.Record(t.Context(), int64(i), metric.WithAttributes(attribute.KeyValue{Key: "a", Value: v}))
	}
	got := pmdatest.FetchInstances[int64](r.Client, "app.g")
	if len(got) != len(values) || got["a:1"] != 1 || got["a:'1'"] != 2 || got["a:1.0"] != 4 {
		t.Errorf("%d values became %v", len(values), got)
	}
	for instance := range got {
		if labels := r.Labels("app.g", instance).String(); !strings.HasPrefix(labels, `{"a":`) {
			t.Errorf("%s has the labels %s", instance, labels)
		}
	}
	r.srv.Check()
}

func TestScopesShareAMetric(t *testing.T) {
	r := serve(t)
	must(r.Int64Counter("calls")).Add(t.Context(), 1)
	desc := r.Desc("app.calls")
	must(r.provider.Meter("lib", metric.WithInstrumentationVersion("2")).Int64Counter("calls")).Add(t.Context(), 2)
	wantValues(r, "app.calls", map[string]int64{"otel.scope.name:lib": 1, "otel.scope.version:2,otel.scope.name:lib": 2})
	if r.Desc("app.calls") != desc {
		t.Error("the second scope changed the descriptor")
	}
}

func TestClashingInstrumentsAreAllServed(t *testing.T) {
	r := serve(t)
	must(r.Int64Counter("queue")).Add(t.Context(), 1)
	must(r.Int64Counter("queue.full")).Add(t.Context(), 2)
	must(r.Int64Counter("x", metric.WithUnit("s"))).Add(t.Context(), 3)
	must(r.Int64Counter("x", metric.WithUnit("ms"))).Add(t.Context(), 4)
	must(r.Int64Counter("x", metric.WithUnit("ms"), metric.WithDescription("another"))).Add(t.Context(), 5)
	must(r.provider.Meter("other").Int64Gauge("x")).Record(t.Context(), 6)
	var got []int64
	for _, name := range r.Names("app") {
		got = slices.AppendSeq(got, maps.Values(pmdatest.FetchInstances[int64](r.Client, name)))
	}
	if slices.Sort(got); !slices.Equal(got, []int64{1, 2, 3, 4, 5, 6}) {
		t.Errorf("%q have the values %v, want 1 to 6", r.Names("app"), got)
	}
	wantValues(r, "app.queue.full", map[string]int64{"(empty)": 2})
	r.wantLog("metric renamed")
}

func TestCallbacks(t *testing.T) {
	r := serve(t)
	var calls atomic.Int64
	var broken atomic.Bool
	must(r.Int64ObservableCounter("collections", metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
		o.Observe(calls.Add(1))
		return nil
	})))
	must(r.Int64ObservableGauge("rows", metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
		if broken.Load() {
			return errors.New("database is down")
		}
		o.Observe(9)
		return nil
	})))
	wantValues(r, "app.rows", map[string]int64{"(empty)": 9})

	broken.Store(true)
	before := calls.Load()
	if err := r.FetchError("app.collections"); err != nil || calls.Load() != before+1 {
		t.Errorf("a fetch collected %d times, and gave %v", calls.Load()-before, err)
	}
	if err := r.FetchError("app.rows"); !errors.Is(err, pcp.ErrAgain) {
		t.Errorf("the failed metric gives %v, want ErrAgain", err)
	}
	r.wantLog("database is down")

	if err := r.provider.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := r.FetchError("app.collections"); !errors.Is(err, pcp.ErrGeneric) {
		t.Errorf("after the shutdown, a fetch gives %v", err)
	}
	r.wantLog(sdk.ErrReaderShutdown.Error())
}
