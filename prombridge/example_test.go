package prombridge_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/exampletest"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/prombridge"
)

// A service adds these lines to its main function.
func Example() {
	ctx := context.Background()

	var reg pmda.Registry
	if err := reg.Register(prombridge.New("shop.prom", prometheus.DefaultGatherer)); err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "shop"}
	go func() { log.Print(agent.Publish(ctx, &reg)) }()
}

// This is what PCP's clients see of a histogram.
func ExampleNew() {
	t, done := exampletest.New() // in a test, use its *testing.T
	defer done()

	prom := prometheus.NewRegistry()
	wait := promauto.With(prom).NewHistogramVec(prometheus.HistogramOpts{Name: "wait_seconds", Buckets: []float64{0.1, 1}}, []string{"op"})
	wait.WithLabelValues("get").Observe(0.25)

	client := pmdatest.Start(t, pmda.Agent{Name: "shop", Domain: 482}, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(prombridge.New("shop.prom", prom))
	}).Client()
	for _, suffix := range []string{"_bucket", "_count", "_sum", ".p50"} {
		name := "shop.prom.wait_seconds" + suffix
		desc := client.Desc(name)
		fmt.Println(name, desc.Sem, desc.Units, pmdatest.FetchInstances[float64](client, name))
	}
	// Output:
	// shop.prom.wait_seconds_bucket counter count map[op:get,le:+Inf:1 op:get,le:0.1:0 op:get,le:1:1]
	// shop.prom.wait_seconds_count counter count map[op:get:1]
	// shop.prom.wait_seconds_sum counter sec map[op:get:0.25]
	// shop.prom.wait_seconds.p50 instant sec map[op:get:0.55]
}
