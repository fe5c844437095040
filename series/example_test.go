package series_test

import (
	"context"
	"log"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/series"
)

// Each fetch reads a status report, whose queues are known only at run time.
func ExampleGather() {
	status := func(context.Context) (map[string]float64, error) { return map[string]float64{"mail": 3}, nil }

	source := series.Gather(series.Options{Prefix: "broker"}, func(ctx context.Context, set *series.Set) error {
		queues, err := status(ctx)
		for name, length := range queues {
			_ = set.Gauge(series.Family{Name: "queue.length"}, length, series.Label{Name: "queue", Value: name})
		}
		return err
	})
	var reg pmda.Registry
	if err := reg.Register(source); err != nil {
		log.Fatal(err)
	}
}

// A program counts events as they arrive, under whatever names they bring.
func ExampleNew() {
	var reg pmda.Registry
	set, source := series.New(series.Options{Prefix: "events"})
	if err := reg.Register(source); err != nil {
		log.Fatal(err)
	}
	if err := set.Add(series.Family{Name: "login.failed"}, 1, series.Label{Name: "realm", Value: "staff"}); err != nil {
		log.Print(err)
	}
}

func ExampleOptions() {
	_, source := series.New(series.Options{Prefix: "jobs", MaxSeries: 1000, Expire: -1})
	var reg pmda.Registry
	if err := reg.Register(source); err != nil {
		log.Fatal(err)
	}
}

// This serves app.memory.free, and app.disks.used with the instances index:0 and index:1.
func ExampleSet() {
	set, _ := series.New(series.Options{Prefix: "app"})
	if err := set.JSON(strings.NewReader(`{"memory": {"free": 512}, "disks": [{"used": 7}, {"used": 9}]}`)); err != nil {
		log.Print(err)
	}
}

func ExampleFamily() {
	set, _ := series.New(series.Options{Prefix: "app"})
	sent := series.Family{Name: "net.sent", Help: "data sent since the server started", Units: pcp.Bytes}
	if err := set.Counter(sent, 4096); err != nil {
		log.Print(err)
	}
}

// This is the instance code:200,method:GET of app.requests.
func ExampleLabel() {
	set, _ := series.New(series.Options{Prefix: "app"})
	labels := []series.Label{{Name: "method", Value: "GET"}, {Name: "code", Value: "200"}}
	if err := set.Add(series.Family{Name: "requests"}, 1, labels...); err != nil {
		log.Print(err)
	}
}

// The first fetch of app.wait.p99 gives 1.9.
func ExampleBuckets() {
	set, _ := series.New(series.Options{Prefix: "app"})
	waits := series.Buckets{Bounds: []float64{0.1, 1, 2}, Counts: []uint64{180, 0, 20, 0}, Sum: 39}
	if err := set.Histogram(series.Family{Name: "wait", Units: pcp.Seconds}, waits); err != nil {
		log.Print(err)
	}
}
