// Shop is a service with the three bridges, on the unix socket that its argument names.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/prombridge"
	"github.com/pmdago/pmda/runtimebridge"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var reg pmda.Registry
	if err := reg.Register(promSource(), otelSource(ctx), runtimebridge.New("shop.go")); err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "shop", Domain: 472, IO: pmda.Unix, Addr: os.Args[1], Timeout: time.Minute}
	if err := agent.ListenAndServe(ctx, &reg); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func promSource() pmda.Source {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	requests := with.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "requests answered"}, []string{"route", "code"})
	requests.WithLabelValues("GET /a,b", "200").Add(7)
	requests.WithLabelValues("", "500").Inc()
	with.NewGauge(prometheus.GaugeOpts{Name: "job:heap_bytes", Help: "a rule"}).Set(-0.5)
	with.NewGauge(prometheus.GaugeOpts{Name: "job", Help: "gives way to a subtree"}).Set(2)
	with.NewHistogram(prometheus.HistogramOpts{Name: "wait_seconds", Help: "waits", Buckets: []float64{0.1, 1}}).Observe(0.5)
	with.NewHistogram(prometheus.HistogramOpts{Name: "native", Help: "sparse", NativeHistogramBucketFactor: 2}).Observe(3)
	with.NewSummary(prometheus.SummaryOpts{Name: "size_bytes", Help: "sizes", Objectives: map[float64]float64{0.5: 0.05}}).Observe(9)
	return prombridge.New("shop.prom", registry)
}

func otelSource(ctx context.Context) pmda.Source {
	reader, source := otelbridge.New("shop.otel")
	service := resource.NewSchemaless(attribute.String("service.name", "shop"), attribute.Int("shard", 3))
	meter := sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithResource(service)).Meter("till")
	orders, _ := meter.Int64Counter("orders.placed", metric.WithDescription("orders taken"), metric.WithUnit("{order}"))
	orders.Add(ctx, 2, metric.WithAttributes(attribute.String("item.name", "tea"), attribute.Bool("hot", true), attribute.Int("n", 1)))
	open, _ := meter.Float64UpDownCounter("open-tabs")
	open.Add(ctx, -1.5)
	rate, _ := meter.Int64Gauge("rate", metric.WithUnit("By/s"))
	rate.Record(ctx, 64)
	wait, _ := meter.Float64Histogram("wait", metric.WithUnit("ms"), metric.WithExplicitBucketBoundaries(1, 10))
	wait.Record(ctx, 4)
	return source
}
