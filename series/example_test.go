package series_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/exampletest"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/series"
)

// show prints what a client of an agent with source is given for a metric.
func show(source pmda.Source, metric string) {
	t, done := exampletest.New()
	defer done()
	root, _, _ := strings.Cut(metric, ".")
	c := pmdatest.Start(t, pmda.Agent{Name: root, Domain: 482}, func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(source)
	}).Client()
	c.Names(root)
	if d := c.Desc(metric); d.InDom == pcp.NullInDom {
		fmt.Println(d.Sem, d.Units, pmdatest.Fetch[float64](c, metric))
	} else {
		fmt.Println(d.Sem, d.Units, pmdatest.FetchInstances[float64](c, metric))
	}
}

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
	show(source, "broker.queue.length")
	// Output: instant none map[queue:mail:3]
}

// A program counts events as they arrive, under whatever names they bring.
func ExampleSet() {
	set, source := series.New(series.Options{Prefix: "events"})
	for _, event := range []string{"login.failed", "logout", "login.failed"} {
		if err := set.Add(series.Family{Name: event}, 1); err != nil {
			log.Print(err)
		}
	}
	show(source, "events.login.failed")
	// Output: counter none 2
}

func ExampleSet_JSON() {
	source := series.Gather(series.Options{Prefix: "app"}, func(_ context.Context, set *series.Set) error {
		return set.JSON(strings.NewReader(`{"memory": {"free": 512}, "disks": [{"used": 7}, {"used": 9}]}`))
	})
	show(source, "app.memory.free")
	show(source, "app.disks.used")
	// Output:
	// instant none 512
	// instant none map[index:0:7 index:1:9]
}

func ExampleOptions() {
	set, _ := series.New(series.Options{Prefix: "jobs", MaxSeries: 1, Expire: -1})
	fmt.Println(set.Gauge(series.Family{Name: "first"}, 1))
	fmt.Println(set.Gauge(series.Family{Name: "second"}, 2))
	// Output:
	// <nil>
	// series: family "second": jobs has reached its limit of 1 series
}

func ExampleFamily() {
	set, source := series.New(series.Options{Prefix: "app"})
	sent := series.Family{Name: "net.sent", Help: "data sent since the server started", Units: pcp.Bytes}
	if err := set.Counter(sent, 4096); err != nil {
		log.Print(err)
	}
	show(source, "app.net.sent")
	// Output: counter byte 4096
}

func ExampleLabel() {
	set, source := series.New(series.Options{Prefix: "app"})
	labels := []series.Label{{Name: "method", Value: "GET"}, {Name: "code", Value: "200"}}
	if err := set.Add(series.Family{Name: "requests"}, 1, labels...); err != nil {
		log.Print(err)
	}
	show(source, "app.requests")
	// Output: counter none map[code:200,method:GET:1]
}

func ExampleBuckets() {
	set, source := series.New(series.Options{Prefix: "app"})
	waits := series.Buckets{Bounds: []float64{0.1, 1, 2}, Counts: []uint64{180, 0, 20, 0}, Sum: 39}
	if err := set.Histogram(series.Family{Name: "wait", Units: pcp.Seconds}, waits); err != nil {
		log.Print(err)
	}
	show(source, "app.wait.p99")
	// Output: instant sec 1.9
}
