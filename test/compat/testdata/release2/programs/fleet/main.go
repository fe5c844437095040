// Fleet uses what the second release added. It is an agent, or with the arguments
// "publish SOCKET REPLICA" a service. On its second day one metric has a wider type,
// one has lost an alias, and the instances come in another order.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/otelbridge"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/prombridge"
)

var (
	day  = flag.Int("day", 1, "1 or 2")
	note = flag.String("note", "", "a file, whose text is the value of fleet.note")
)

func main() {
	agent := pmda.Agent{Name: "fleet", Timeout: time.Minute}
	if len(os.Args) < 4 || os.Args[1] != "publish" {
		agent.Domain = 473
		agent.Main(setup)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var reg pmda.Registry
	if err := setup(ctx, &reg); err != nil {
		log.Fatal(err)
	}
	agent.Addr, agent.Replica = os.Args[2], os.Args[3]
	if err := agent.Publish(ctx, &reg); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func setup(ctx context.Context, reg *pmda.Registry) error {
	return errors.Join(registerServers(reg), reg.Register(slices.Concat(versioned(), shared(), histograms(), bridges(ctx))...))
}

func named(name string) pmda.Metric { return pmda.Metric{Name: "fleet." + name, Help: "the " + name} }

func versioned() []pmda.Source {
	text, _ := os.ReadFile(*note)
	noted := named("note")
	size := pmda.Source(pmda.Func(named("size"), func() uint64 { return 7 }))
	if *day == 1 {
		noted.Aliases = []string{"fleet.remark"}
		size = pmda.Func(named("size"), func() uint32 { return 7 })
	}
	return []pmda.Source{size, pmda.Func(noted, func() string { return string(text) })}
}

// A conn is numbered, so that a reading shows whether it was kept open.
type conn struct {
	io.Closer
	number int64
}

type server struct {
	first  bool
	secret string
	queues []string
}

func registerServers(reg *pmda.Registry) error {
	var opened pmda.Map[atomic.Int64]
	servers := &pmda.Poller[server]{
		InDom: &pmda.InDom{Name: "server"}, HealthPrefix: "fleet.poll", Interval: 100 * time.Millisecond, Timeout: time.Minute,
		Read: func(ctx context.Context, t pmda.Target) (server, error) {
			c, err := pmda.KeepOpen(ctx, func() (conn, error) {
				if t.Name == "down" {
					return conn{}, errors.New("refused " + t.Secret + " at " + t.Addr)
				}
				return conn{io.NopCloser(nil), opened.Get(t.Addr).Add(1)}, nil
			})
			return server{c.number == 1, t.Secret, []string{"12", "full"}}, err
		},
		Columns: []pmda.Column[server]{
			pmda.Col(named("server.kept"), func(s server) bool { return s.first }),
			pmda.OptionalCol(named("server.secret"), func(s server) (int, bool) { return len(s.secret), s.secret != "" }),
		},
	}
	queues := &pmda.Table[string]{
		InDom: &pmda.InDom{Name: "queue"},
		Collect: func(ctx context.Context, rows *pmda.Rows[string]) error {
			for name, s := range servers.Readings(ctx) {
				if name == "main" {
					for i, length := range s.queues {
						rows.LabelNext(pcp.NewLabel("server", name)).Add(name+"::"+strconv.Itoa(i), length)
					}
				}
			}
			return nil
		},
		Columns: []pmda.Column[string]{pmda.OptionalCol(named("queue.length"), func(text string) (int, bool) {
			n, err := strconv.Atoi(text)
			return n, err == nil
		})},
	}
	targets := []pmda.Target{
		{Name: "main", Addr: "main.example:1", Secret: "sesame", Labels: pcp.Labels{pcp.NewLabel("zone", "a")}},
		{Name: "down", Addr: "db://ann:hunter2@down.example", Secret: "sesame"},
		{Addr: "plain.example:2"},
		{Addr: "db://ann:hunter2@url.example:3/orders"},
	}
	if *day == 2 {
		slices.Reverse(targets)
	}
	return errors.Join(servers.SetTargets(targets...), reg.Register(servers, queues))
}

// shared has two sources, which agree only if they get one reading.
func shared() []pmda.Source {
	var reads, seen atomic.Int64
	read := pmda.OncePerFetch(func(context.Context) (int64, error) { return reads.Add(1), nil })
	return []pmda.Source{
		&pmda.Group[int64]{Collect: read, Columns: []pmda.Column[int64]{
			pmda.Col(named("once.first"), func(n int64) bool { seen.Store(n); return true }),
		}},
		&pmda.Group[int64]{Collect: read, Columns: []pmda.Column[int64]{
			pmda.Col(named("once.same"), func(n int64) bool { return seen.Load() == n }),
		}},
	}
}

type route struct {
	hits atomic.Uint64
	size pmda.Histogram
}

func histograms() []pmda.Source {
	wait := pmda.Histogram{Bounds: []float64{1, 0.1}}
	wait.Observe(0.5)
	wait.Observe(2)
	routes := pmda.Map[route]{Init: func(r *route) { r.size.Bounds = []float64{100} }}
	for i, name := range []string{"GET /a", "gone", "GET /b%20c", "GET /a"} {
		routes.Get(name).hits.Add(1)
		routes.Get(name).size.Observe(float64(60 * i))
	}
	routes.Delete("gone")
	inDom := &pmda.InDom{Name: "route"}
	return []pmda.Source{
		wait.Source(pmda.Metric{Name: "fleet.wait", Units: pcp.Seconds, Help: "waits"}),
		routes.Table(inDom, pmda.Col(pmda.Metric{Name: "fleet.route.hits", Sem: pcp.Counter, Help: "hits"}, func(r *route) uint64 { return r.hits.Load() })),
		routes.Histograms(inDom, pmda.Metric{Name: "fleet.route.size", Units: pcp.Bytes, Help: "sizes"}, func(r *route) *pmda.Histogram { return &r.size }),
	}
}

func bridges(ctx context.Context) []pmda.Source {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	with.NewCounterVec(prometheus.CounterOpts{Name: "trips_total", Help: "trips"}, []string{"city"}).WithLabelValues("Bern").Add(3)
	with.NewHistogram(prometheus.HistogramOpts{Name: "trip_seconds", Help: "times", Buckets: []float64{1}}).Observe(0.5)

	reader, source := otelbridge.New("fleet.otel")
	meter := sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithResource(resource.Empty())).Meter("fleet")
	stops, _ := meter.Int64Counter("stops", metric.WithDescription("stops"))
	stops.Add(ctx, 2)
	load, _ := meter.Int64Histogram("load", metric.WithDescription("loads"), metric.WithExplicitBucketBoundaries(10))
	load.Record(ctx, 4)
	return []pmda.Source{prombridge.New("fleet.prom", registry), source}
}
