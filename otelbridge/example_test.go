package otelbridge_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	api "go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/exampletest"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/pmdatest"
)

// A service adds these lines to its main function.
func Example() {
	ctx := context.Background()

	reader, source := otelbridge.New("shop.otel")
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))

	var reg pmda.Registry
	if err := reg.Register(source); err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "shop"}
	go func() { log.Print(agent.Publish(ctx, &reg)) }()
}

// This is what PCP's clients see of a counter.
func ExampleNew() {
	t, done := exampletest.New() // in a test, use its *testing.T
	defer done()

	reader, source := otelbridge.New("shop.otel")
	meter := metric.NewMeterProvider(metric.WithReader(reader)).Meter("shop")
	sent, err := meter.Int64Counter("net.sent", api.WithUnit("By"))
	if err != nil {
		t.Fatalf("%v", err)
	}
	sent.Add(context.Background(), 512, api.WithAttributes(attribute.String("peer", "db")))

	client := pmdatest.Start(t, pmda.Agent{Name: "shop", Domain: 482}, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(source)
	}).Client()
	desc := client.Desc("shop.otel.net.sent")
	fmt.Println(desc.Sem, desc.Units, pmdatest.FetchInstances[int64](client, "shop.otel.net.sent"))
	// Output: counter byte map[peer:db:512]
}
