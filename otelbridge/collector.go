package otelbridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pmdago/pmda/internal/bridge"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// A collector reads one MeterProvider, and the producers among the options.
type collector struct {
	reader *metric.ManualReader

	// producersOnly has the same producers as reader, and no instruments. The SDK
	// skips a reader's producers when a callback fails.
	producersOnly func() *metric.ManualReader

	// A source may be in a registry that is published, and in one that is not.
	mu             sync.Mutex // guards the converters
	own, published otel.Converter
}

func newCollector(options []metric.ManualReaderOption) *collector {
	return &collector{
		published: otel.Converter{AsPushed: true},
		reader:    metric.NewManualReader(append(slices.Clip(options), metric.WithProducer(marker{}))...),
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
	var data, rest metricdata.ResourceMetrics // never reused, as a fetch may still hold the last
	produced := false
	err := c.reader.Collect(context.WithValue(ctx, marker{}, &produced), &data)
	if !produced && data.Resource != nil { // A reader that is shut down gives no resource.
		err = errors.Join(err, c.producersOnly().Collect(ctx, &rest))
		data.ScopeMetrics = append(data.ScopeMetrics, rest.ScopeMetrics...)
	}
	return &data, err
}

func (c *collector) read(ctx context.Context) (reading bridge.Reading, err error) {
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
				reading.Skipped = errors.Join(reading.Skipped, fmt.Errorf("metric %q %w", m.Name, skipped))
				continue
			}
			s.Name, s.Description, s.Unit, s.Scope = m.Name, m.Description, m.Unit, scope
			streams = append(streams, s)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	converter := &c.own
	if publish.HubOnly(ctx) {
		converter = &c.published
	}
	reading.Metrics = converter.Convert(streams, otel.ResourceLabels(attributes(data.Resource.Attributes())))
	return reading, err
}
