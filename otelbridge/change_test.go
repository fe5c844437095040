package otelbridge_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// observe makes a gauge that has the value v while the result is true, as it is at first.
func (r rig) observe(name, description string, v int64) *atomic.Bool {
	on := new(atomic.Bool)
	on.Store(true)
	must(r.Int64ObservableGauge(name, metric.WithDescription(description), metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
		if on.Load() {
			o.Observe(v)
		}
		return nil
	})))
	return on
}

// nameOf returns the one name that has the value v.
func (r rig) nameOf(v int64) string {
	r.t.Helper()
	names := slices.DeleteFunc(r.Names("app"), func(name string) bool { return pmdatest.FetchInstances[int64](r.Client, name)["(empty)"] != v })
	if len(names) != 1 {
		r.t.Fatalf("%q have the value %d", names, v)
	}
	return names[0]
}

func TestInstrumentsOfOneNameNeverTradePlaces(t *testing.T) {
	r := serve(t)
	first, second := r.observe("x", "first", 1), r.observe("x", "second", 2)
	firstName, secondName := r.nameOf(1), r.nameOf(2)
	first.Store(false)
	if got := r.nameOf(2); got != secondName || got == firstName {
		t.Errorf("the second moved from %s to %s", secondName, got)
	}

	// These two never have values at the same time.
	second.Store(false)
	early := r.observe("y", "early", 3)
	earlyName := r.nameOf(3)
	early.Store(false)
	r.observe("y", "late", 4)
	if r.nameOf(4) == earlyName {
		t.Errorf("both are served as %s", earlyName)
	}
}

func one(name string, v int64) metricdata.Metrics {
	return metricdata.Metrics{Name: name, Data: metricdata.Gauge[int64]{DataPoints: []metricdata.DataPoint[int64]{{Value: v}}}}
}

func TestFailingCallbackSparesProducers(t *testing.T) {
	r := serve(t, sdk.WithProducer(producer{one("produced", 7)}))
	must(r.Int64ObservableGauge("rows", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
		return errors.New("database is down")
	})))
	wantValues(r, "app.produced", map[string]int64{"(empty)": 7})
	r.wantLog("database is down")
}

func TestSkippedMetricIsNoFailure(t *testing.T) {
	r := serve(t, sdk.WithProducer(producer{one("kept", 1), {Name: "step", Data: metricdata.Sum[int64]{Temporality: metricdata.DeltaTemporality}}}))
	on := r.observe("x", "", 2)
	r.nameOf(2)
	on.Store(false)
	if got := r.Names("app"); !slices.Equal(got, []string{"app.kept"}) {
		t.Errorf("names are %q", got)
	}
}

func TestHistogramWithoutBuckets(t *testing.T) {
	r := serve(t, sdk.WithProducer(producer{{Name: "h", Data: metricdata.Histogram[int64]{
		Temporality: metricdata.CumulativeTemporality, DataPoints: []metricdata.HistogramDataPoint[int64]{{Count: 5, Sum: 9}},
	}}}))
	wantValues(r, "app.h.bucket", map[string]uint64{"le:+Inf": 5})
}

func TestOnlyKnownSumsAreServed(t *testing.T) {
	r := serve(t, sdk.WithAggregationSelector(func(sdk.InstrumentKind) sdk.Aggregation { return sdk.AggregationExplicitBucketHistogram{} }))
	must(r.Int64Gauge("gauge")).Record(t.Context(), 5)
	if got := r.Names("app.gauge"); len(got) != 4+8 || slices.Contains(got, "app.gauge.sum") {
		t.Errorf("names are %q, want all but the sums", got)
	}
	h := must(r.Int64Histogram("h"))
	for _, step := range [][2]int64{{0, 0}, {3, 3}, {-3, 0}} {
		h.Record(t.Context(), step[0])
		wantValues(r, "app.h.sum", map[string]float64{"(empty)": float64(step[1])})
	}
}

func TestInstrumentChangesItsUnitInANewVersion(t *testing.T) {
	t.Parallel()
	unit := "s"
	srv := pmdatest.Start(t, agent, func(ctx context.Context, reg *pmda.Registry) error {
		reader, source := otelbridge.New("app")
		must(sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("lib").Int64Gauge("lag", metric.WithUnit(unit))).Record(ctx, 4)
		return reg.Register(source)
	})
	r := rig{Client: srv.Client(), t: t, srv: srv}
	r.wantDesc("app.lag", pcp.Instant, pcp.Seconds)
	unit = "ms"
	srv.Restart()
	r.wantDesc(r.nameOf(4), pcp.Instant, pcp.Milliseconds)
	r.wantDesc("app.lag", pcp.Instant, pcp.Seconds)
	r.wantLog(shape.Message)
}

// OTLP cannot tell the two apart, and a service may change from one to the other.
func TestIntegerHistogramHasDoubles(t *testing.T) {
	r := serve(t)
	must(r.Int64Histogram("size")).Record(t.Context(), 7)
	for _, name := range []string{"app.size.sum", "app.size.min", "app.size.max"} {
		wantValues(r, name, map[string]float64{"(empty)": 7})
	}
	wantValues(r, "app.size.p50", map[string]float64{"(empty)": 7.5})
}
