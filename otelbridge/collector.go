package otelbridge

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/series/engine"
)

// A collector reads one MeterProvider, and the producers among the options.
type collector struct {
	reader *metric.ManualReader

	// producersOnly has the same producers as reader, and no instruments. The SDK
	// skips a reader's producers when a callback fails.
	producersOnly func() *metric.ManualReader

	converter otel.Converter
}

func newCollector(options []metric.ManualReaderOption) *collector {
	return &collector{
		reader: metric.NewManualReader(append(slices.Clip(options), metric.WithProducer(marker{}))...),
		producersOnly: sync.OnceValue(func() *metric.ManualReader {
			reader := metric.NewManualReader(options...)
			metric.NewMeterProvider(metric.WithReader(reader))
			return reader
		}),
	}
}

// A marker is a producer that only records that producers were called. It sets
// the *bool that the context has under the key marker{}.
type marker struct{}

func (marker) Produce(ctx context.Context) ([]metricdata.ScopeMetrics, error) {
	if called, ok := ctx.Value(marker{}).(*bool); ok {
		*called = true
	}
	return nil, nil
}

func (c *collector) collect(ctx context.Context) (*metricdata.ResourceMetrics, error) {
	var data, rest metricdata.ResourceMetrics
	produced := false
	err := c.reader.Collect(context.WithValue(ctx, marker{}, &produced), &data)
	if !produced && data.Resource != nil { // A reader that is shut down gives no resource.
		err = errors.Join(err, c.producersOnly().Collect(ctx, &rest))
		data.ScopeMetrics = append(data.ScopeMetrics, rest.ScopeMetrics...)
	}
	return &data, err
}

func (c *collector) read(ctx context.Context, w *engine.Writer) error {
	data, err := c.collect(ctx)
	var streams []otel.Stream
	for _, sm := range data.ScopeMetrics {
		scope := otel.Scope{
			Name: sm.Scope.Name, Version: sm.Scope.Version, SchemaURL: sm.Scope.SchemaURL,
			Attributes: attributes(sm.Scope.Attributes.ToSlice()),
		}
		for _, m := range sm.Metrics {
			s, skipped := stream(m.Data)
			if skipped != nil {
				w.Refuse(m.Name, skipped)
				continue
			}
			s.Name, s.Description, s.Unit, s.Scope = m.Name, m.Description, m.Unit, scope
			streams = append(streams, s)
		}
	}
	c.converter.Write(w, streams, otel.ResourceLabels(attributes(data.Resource.Attributes())))
	return err
}
