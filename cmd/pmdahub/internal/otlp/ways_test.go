package otlp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/otelbridge"
)

// everyInstrument returns the provider of the service "shop", which has measured n
// with each kind of instrument.
func everyInstrument(t *testing.T, reader sdk.Reader, n int64) *sdk.MeterProvider {
	t.Helper()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithResource(sdkresource.NewSchemaless(attribute.String("service.name", "shop"), attribute.String("telemetry.sdk.language", "go"))),
		sdk.WithView(sdk.NewView(sdk.Instrument{Name: "*.exponential"}, sdk.Stream{Aggregation: sdk.AggregationBase2ExponentialHistogram{MaxSize: 20, MaxScale: 20}})))
	ctx, m, tea, unit := t.Context(), provider.Meter("lib"), metric.WithAttributes(attribute.String("item", "tea")), metric.WithUnit("By")

	must(m.Int64Counter("int.counter", unit)).Add(ctx, n, tea)
	must(m.Int64UpDownCounter("int.updown")).Add(ctx, n, tea)
	must(m.Int64Gauge("int.gauge")).Record(ctx, n, tea)
	must(m.Int64Histogram("int.histogram", unit)).Record(ctx, n, tea)
	must(m.Int64Histogram("int.exponential")).Record(ctx, n, tea)
	observeInt := metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error { o.Observe(n, tea); return nil })
	must(m.Int64ObservableCounter("int.observed.counter", observeInt))
	must(m.Int64ObservableUpDownCounter("int.observed.updown", observeInt))
	must(m.Int64ObservableGauge("int.observed.gauge", observeInt))

	f := float64(n)
	must(m.Float64Counter("float.counter", unit)).Add(ctx, f, tea)
	must(m.Float64UpDownCounter("float.updown")).Add(ctx, f, tea)
	must(m.Float64Gauge("float.gauge")).Record(ctx, f)
	must(m.Float64Histogram("float.histogram", unit)).Record(ctx, f, tea)
	must(m.Float64Histogram("float.exponential")).Record(ctx, f, tea)
	observeFloat := metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error { o.Observe(f, tea); return nil })
	must(m.Float64ObservableCounter("float.observed.counter", observeFloat))
	must(m.Float64ObservableUpDownCounter("float.observed.updown", observeFloat))
	must(m.Float64ObservableGauge("float.observed.gauge", observeFloat))
	return provider
}

// A wayIn starts a process of the service "shop" that measures n, and returns what ends it.
type wayIn func(t *testing.T, d *pcplab.PMCD, endpoint string, n int64) (stop func())

func pushing(t *testing.T, _ *pcplab.PMCD, endpoint string, n int64) (stop func()) {
	t.Helper()
	exporter := must(otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL(endpoint+metricsPath)))
	provider := everyInstrument(t, sdk.NewPeriodicReader(exporter), n)
	pcplab.Check(t, provider.ForceFlush(t.Context()))
	return func() { pcplab.Check(t, provider.Shutdown(t.Context())) }
}

func publishing(t *testing.T, d *pcplab.PMCD, _ string, n int64) (stop func()) {
	t.Helper()
	reader, source := otelbridge.New("shop")
	everyInstrument(t, reader, n)
	var reg pmda.Registry
	pcplab.Check(t, reg.Register(source))
	agent := pmda.Agent{Name: "shop", Addr: hublab.Socket(d.Tree), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = agent.Publish(ctx, &reg) // It logs any error but that of ctx.
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// moveBetween runs the service through one way in and then the other, under a
// pmlogger. It returns the names, ids and descriptors that the first one gave.
func moveBetween(t *testing.T, ways ...wayIn) (described string) {
	t.Helper()
	d, endpoint := startHub(t)
	logger := d.Record(t, "hub")
	// The last process outlives the pmlogger, or one that pushed before it would serve again until it expires.
	stop := func() {}
	defer func() { stop() }()
	for i, way := range ways {
		n := int64(3 + i)
		stop()
		stop = way(t, d, endpoint, n)
		for _, name := range []string{"int.histogram.max", "float.gauge"} {
			logger.Await(t, fmt.Sprintf("] value %d\n", n), "hub.shop."+name)
		}
		logger.AwaitRecords(t, 2, "hub.shop.int.counter")
		now := sortedParagraphs(d.Output(t, "pminfo", "-md", "hub.shop"))
		if i == 0 {
			described = now
		} else if now != described {
			t.Errorf("the metrics were:\n%s\nand are:\n%s", described, now)
		}
	}

	archive, names := logger.Finish(t), strings.Fields(d.Output(t, "pminfo", "hub.shop"))
	if len(names) != 68 {
		t.Errorf("the service has the %d metrics %q", len(names), names)
	}
	dump := d.Output(t, "pmdumplog", archive)
	for name, instance := range map[string]string{"int.gauge": "item:tea", "float.gauge": "(empty)", "float.histogram.max": "item:tea"} {
		if got := seriesIn(dump, "hub.shop."+name, instance); got != "3 4" {
			t.Errorf("%s[%s] is recorded as %q", name, instance, got)
		}
	}
	return described
}

func sortedParagraphs(text string) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(text), "\n\n")), "\n")
}

// seriesIn returns the different values in pmdumplog's output that one instance
// has under the id that it had first.
func seriesIn(dump, metric, instance string) string {
	var id string
	var values []string
	value := regexp.MustCompile(`inst \[(\d+) or "` + regexp.QuoteMeta(instance) + `"\] value (\S+)`)
	for _, set := range regexp.MustCompile(`\(`+regexp.QuoteMeta(metric)+`\):(\s+inst .*)+`).FindAllString(dump, -1) {
		if match := value.FindStringSubmatch(set); match != nil {
			if id = cmp.Or(id, match[1]); id == match[1] {
				values = append(values, match[2])
			}
		}
	}
	return strings.Join(slices.Compact(values), " ")
}

func TestAServiceKeepsItsSeriesThroughEitherWayIn(t *testing.T) {
	t.Parallel()
	if published, pushed := moveBetween(t, publishing, pushing), moveBetween(t, pushing, publishing); published != pushed {
		t.Errorf("published first, the metrics are:\n%s\nand pushed first:\n%s", published, pushed)
	}
}
