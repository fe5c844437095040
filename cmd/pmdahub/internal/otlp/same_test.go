package otlp

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

func record(ctx context.Context, provider *sdk.MeterProvider) {
	m := provider.Meter("lib", metric.WithInstrumentationVersion("1"))
	typed := metric.WithAttributes(
		attribute.String("route", "GET /a,b"), attribute.String("text", "1"), attribute.String("empty", ""), attribute.Int("code", 200),
		attribute.Float64("ratio", 1), attribute.Bool("ok", true), attribute.IntSlice("ints", []int{1, 2}), attribute.StringSlice("words", []string{"a"}))
	must(m.Int64Counter("net.sent", metric.WithUnit("By"), metric.WithDescription("bytes sent"))).Add(ctx, 1<<40, typed)
	must(m.Float64UpDownCounter("jobs")).Add(ctx, -1.5)
	must(m.Float64Gauge("my-app/load", metric.WithUnit("{in/out}/s"))).Record(ctx, 0.25, typed)
	must(m.Int64Counter("queue.full")).Add(ctx, 2)
	must(m.Int64Counter("x", metric.WithDescription("one"))).Add(ctx, 3)
	must(m.Int64Counter("calls")).Add(ctx, 5)
	for _, name := range []string{"wait", "exponential"} {
		for _, v := range []float64{-2, 0, 0.5, 70} {
			must(m.Float64Histogram(name, metric.WithUnit("s"))).Record(ctx, v, typed)
		}
	}
}

// One provider has both the bridge's reader and OpenTelemetry's own exporter.
func TestPushedIsServedAsBridged(t *testing.T) {
	t.Parallel()
	r, address := startServer(t, Config{}, receiver.SocketOwner)
	reader, source := otelbridge.New("app")
	exporter := must(otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL("http://"+address+metricsPath)))
	provider := sdk.NewMeterProvider(
		sdk.WithReader(reader), sdk.WithReader(sdk.NewPeriodicReader(exporter)),
		sdk.WithResource(sdkresource.NewSchemaless(attribute.String("service.name", "shop"), attribute.String("telemetry.sdk.language", "go"))),
		sdk.WithView(sdk.NewView(sdk.Instrument{Name: "exponential"}, sdk.Stream{Aggregation: sdk.AggregationBase2ExponentialHistogram{MaxSize: 20, MaxScale: 20}})))
	record(t.Context(), provider)
	c := pmdatest.Start(t, pmda.Agent{Name: "app", Domain: 482, Timeout: 30 * time.Second}, func(_ context.Context, reg *pmda.Registry) error { return reg.Register(source) }).Client()
	if err := provider.ForceFlush(t.Context()); err != nil {
		t.Fatal(err)
	}

	names := c.Names("app")
	if got := r.names("hub.shop"); len(got) != len(names) || len(got) != 34 {
		t.Fatalf("pushed are %q, and bridged %q", got, names)
	}
	for _, name := range names {
		pushed := "hub.shop" + strings.TrimPrefix(name, "app")
		if got, want := shape.Of(r.desc(pushed)), shape.Of(c.Desc(name)); got != want {
			t.Errorf("%s is %v, want %v", pushed, got, want)
		}
		want, labels := values{}, r.labels(pushed)
		for instance, v := range numbers(c, name) {
			own := strings.TrimPrefix(instance, "(empty)")
			want[own] = v
			got, bridged := labelMap(labels[own]), labelMap(c.Labels(name, instance).String())
			if !maps.Equal(got, bridged) && !strings.Contains(name, ".all.") { // The bridge gives those no scope.
				t.Errorf("%s[%s] has the labels %v, want %v", pushed, own, got, bridged)
			}
		}
		if got := r.fetch(pushed); !maps.Equal(got, want) {
			t.Errorf("%s = %v, want %v", pushed, got, want)
		}
	}
	if err := provider.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
}

func numbers(c *pmdatest.Client, name string) values {
	switch desc := c.Desc(name); {
	case desc.InDom == pcp.NullInDom && desc.Type == pcp.TypeUint64:
		return values{"": float64(pmdatest.Fetch[uint64](c, name))}
	case desc.InDom == pcp.NullInDom:
		return values{"": pmdatest.Fetch[float64](c, name)}
	case desc.Type == pcp.TypeInt64:
		return asFloats(pmdatest.FetchInstances[int64](c, name))
	case desc.Type == pcp.TypeUint64:
		return asFloats(pmdatest.FetchInstances[uint64](c, name))
	default:
		return pmdatest.FetchInstances[float64](c, name)
	}
}

func asFloats[N int64 | uint64](all map[string]N) values {
	floats := values{}
	for name, n := range all {
		floats[name] = float64(n)
	}
	return floats
}

// labelMap merges sets of labels, less those that say who serves them.
func labelMap(sets ...string) map[string]string {
	merged := map[string]string{}
	for _, set := range sets {
		var labels map[string]json.RawMessage
		must(0, json.Unmarshal([]byte(set), &labels))
		for name, value := range labels {
			if name != "agent" && name != "service" {
				merged[name] = string(value)
			}
		}
	}
	return merged
}
