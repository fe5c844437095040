// Package otelbridge serves a program's OpenTelemetry metrics to PCP, from
// inside the program and with no collector:
//
//	reader, source := otelbridge.New("shop.otel")
//	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
//	var reg pmda.Registry
//	err := reg.Register(source)
//	...
//	agent := pmda.Agent{Name: "shop"}
//	err = agent.Publish(ctx, &reg)
//
// An instrument keeps its dotted name and its type of number. A histogram
// becomes NAME.bucket, NAME.count, the doubles NAME.sum, NAME.min and NAME.max, and
// percentiles such as NAME.p99. Each set of attributes becomes
// an instance, named like "code:200,method:GET", that has
// them as PCP labels. docs/bridges.md has the full rules.
package otelbridge

import (
	"slices"

	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/series/engine"
)

// New returns a reader to give to one MeterProvider, and a source that serves
// that provider's metrics below prefix, which should hold no other metrics.
// Both are safe for concurrent use, and other readers are not affected.
//
// The options are those of [metric.NewManualReader], except that temporality is
// always cumulative. Each fetch collects once, as may a request for names,
// instances or labels. If a callback or a producer fails, the rest is served and
// the error is logged. Before the reader has a provider, and after it is shut
// down, the metrics fail.
func New(prefix string, options ...metric.ManualReaderOption) (metric.Reader, pmda.Source) {
	options = append(slices.Clip(options), metric.WithTemporalitySelector(metric.DefaultTemporalitySelector))
	c := newCollector(options)
	return c.reader, engine.Gather(prefix, c.read)
}
