package pmda_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/exampletest"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// serveExample registers sources with an agent in memory, and returns a client of it.
func serveExample(sources ...pmda.Source) (c *pmdatest.Client, done func()) {
	t, done := exampletest.New()
	agent := pmda.Agent{Name: "example", Domain: 480, Timeout: time.Minute}
	return pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error { return reg.Register(sources...) }).Client(), done
}

// One of two servers is down. Its password is in the error, but not in the metric.
func ExamplePoller() {
	type status struct{ sessions int }
	servers := &pmda.Poller[status]{
		InDom:        &pmda.InDom{Name: "db.server"},
		HealthPrefix: "db.poll",
		Read: func(_ context.Context, server pmda.Target) (status, error) {
			if server.Name == "west" {
				return status{}, errors.New("cannot reach " + server.Addr)
			}
			return status{sessions: 7}, nil
		},
		Columns: []pmda.Column[status]{
			pmda.Col(pmda.Metric{Name: "db.sessions"}, func(s status) int { return s.sessions }),
		},
	}
	err := servers.SetTargets(
		pmda.Target{Name: "east", Addr: "db://ann:hunter2@east"},
		pmda.Target{Name: "west", Addr: "db://ann:hunter2@west"})
	if err != nil {
		panic(err)
	}

	c, done := serveExample(servers)
	defer done()
	fmt.Println(pmdatest.FetchInstances[int](c, "db.sessions"))
	fmt.Println(pmdatest.FetchInstances[bool](c, "db.poll.up"))
	fmt.Println(pmdatest.FetchInstances[string](c, "db.poll.last_error")["west"])
	// Output:
	// map[east:7]
	// map[east:true west:false]
	// cannot reach db://west
}

// A target with no name is called by its address, without the credentials.
func ExampleTarget() {
	servers := &pmda.Poller[int]{
		InDom: &pmda.InDom{Name: "db.server"}, HealthPrefix: "db.poll",
		Read: func(context.Context, pmda.Target) (int, error) { return 0, nil },
	}
	if err := servers.SetTargets(pmda.Target{Addr: "db://ann:hunter2@east:5432"}); err != nil {
		panic(err)
	}

	c, done := serveExample(servers)
	defer done()
	fmt.Println(c.Instances("db.poll.up")[0].Name)
	// Output: db://east:5432
}

// A Read function that asks each server one question over a lasting connection.
func ExampleKeepOpen() {
	_ = &pmda.Poller[string]{Read: func(ctx context.Context, server pmda.Target) (string, error) {
		conn, err := pmda.KeepOpen(ctx, func() (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Addr)
		})
		if err != nil {
			return "", err
		}
		if _, err := fmt.Fprint(conn, "version\r\n"); err != nil {
			return "", err
		}
		return bufio.NewReader(conn).ReadString('\n')
	}}
}

// The size is read once an hour, and the sessions at every poll.
func ExampleKeepFor() {
	type status struct{ sessions, size int }
	queries := 0
	query := func() (int, error) { queries++; return queries, nil }
	servers := &pmda.Poller[status]{
		InDom: &pmda.InDom{Name: "db.server"}, HealthPrefix: "db.poll", OnDemand: true,
		Read: func(ctx context.Context, _ pmda.Target) (s status, err error) {
			if s.size, err = pmda.KeepFor(ctx, "size", time.Hour, query); err == nil {
				s.sessions, err = query()
			}
			return s, err
		},
		Columns: []pmda.Column[status]{
			pmda.Col(pmda.Metric{Name: "db.state"}, func(s status) string { return fmt.Sprintf("%+v", s) }),
		},
	}
	if err := servers.SetTargets(pmda.Target{Name: "east"}); err != nil {
		panic(err)
	}

	c, done := serveExample(servers)
	defer done()
	fmt.Println(pmdatest.FetchInstances[string](c, "db.state"))
	fmt.Println(pmdatest.FetchInstances[string](c, "db.state"))
	// Output:
	// map[east:{sessions:2 size:1}]
	// map[east:{sessions:3 size:1}]
}

// Each server has its own list of databases to read.
func ExampleTargetSetting() {
	databases := pmda.TargetSetting[[]string]{Default: []string{"main"}}
	servers := &pmda.Poller[int]{
		InDom: &pmda.InDom{Name: "db.server"}, HealthPrefix: "db.poll",
		Read:    func(_ context.Context, server pmda.Target) (int, error) { return len(databases.Get(server)), nil },
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "db.databases"}, func(n int) int { return n })},
	}
	east := databases.With(pmda.Target{Name: "east"}, []string{"shop", "mail"})
	if err := servers.SetTargets(east, pmda.Target{Name: "west"}); err != nil {
		panic(err)
	}

	c, done := serveExample(servers)
	defer done()
	fmt.Println(pmdatest.FetchInstances[int](c, "db.databases"))
	// Output: map[east:2 west:1]
}

// One reading feeds a group and a table.
func ExampleOncePerFetch() {
	readQueues := func(context.Context) (map[string]int, error) {
		return map[string]int{"mail": 2, "print": 5}, nil
	}

	queues := pmda.OncePerFetch(readQueues)
	total := &pmda.Group[map[string]int]{Collect: queues, Columns: []pmda.Column[map[string]int]{
		pmda.Col(pmda.Metric{Name: "spool.queues"}, func(all map[string]int) int { return len(all) }),
	}}
	each := &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "spool.queue"},
		Collect: func(ctx context.Context, rows *pmda.Rows[int]) error {
			all, err := queues(ctx)
			for name, length := range all {
				rows.Add(name, length)
			}
			return err
		},
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "spool.length"}, func(n int) int { return n })},
	}

	c, done := serveExample(total, each)
	defer done()
	fmt.Println(pmdatest.Fetch[int](c, "spool.queues"), pmdatest.FetchInstances[int](c, "spool.length"))
	// Output: 2 map[mail:2 print:5]
}

// The rows are bare text, which may be no number, and which lacks what the label needs.
func ExampleOptionalCol() {
	limits := &pmda.Table[string]{
		InDom: &pmda.InDom{Name: "quota.user"},
		Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
			rows.LabelNext(pcp.NewLabel("disk", "home")).Add(pcp.InstanceName("home", "ann"), "500")
			rows.LabelNext(pcp.NewLabel("disk", "home")).Add(pcp.InstanceName("home", "root"), "unlimited")
			return nil
		},
		Columns: []pmda.Column[string]{
			pmda.OptionalCol(pmda.Metric{Name: "quota.limit"}, func(text string) (int, bool) {
				limit, err := strconv.Atoi(text)
				return limit, err == nil
			}),
		},
	}

	c, done := serveExample(limits)
	defer done()
	fmt.Println(pmdatest.FetchInstances[int](c, "quota.limit"), c.Labels("quota.limit", "home::ann"))
	// Output: map[home::ann:500] {"agent":"example","disk":"home"}
}

func ExampleHistogram() {
	latency := &pmda.Histogram{Bounds: []float64{0.01, 0.1, 1}}
	source := latency.Source(pmda.Metric{Name: "web.latency", Help: "time to answer", Units: pcp.Seconds})
	latency.Observe(0.25)
	latency.Observe(0.5)

	c, done := serveExample(source)
	defer done()
	fmt.Println(pmdatest.Fetch[uint64](c, "web.latency.count"), pmdatest.Fetch[float64](c, "web.latency.sum"))
	fmt.Println(pmdatest.FetchInstances[uint64](c, "web.latency.bucket"))
	// Output:
	// 2 0.75
	// map[-inf-0.01:0 0.01-0.1:0 0.1-1:2 1-inf:0]
}

func ExampleKeyedMap_Histograms() {
	type route struct{ size pmda.Histogram }
	routes := &pmda.Map[route]{Init: func(r *route) { r.size.Bounds = []float64{1024} }}
	source := routes.Histograms(&pmda.InDom{Name: "web.route"}, pmda.Metric{Name: "web.size", Units: pcp.Bytes},
		func(r *route) *pmda.Histogram { return &r.size })
	routes.Get("/search").size.Observe(300)

	c, done := serveExample(source)
	defer done()
	fmt.Println(pmdatest.FetchInstances[uint64](c, "web.size.bucket"))
	// Output: map[/search::-inf-1024:1 /search::1024-inf:0]
}

// An agent that reads its password as root, and then runs as PCP's user.
func ExampleAgent_privilegedSetup() {
	var password string
	agent := pmda.Agent{Name: "db", Domain: 483, PrivilegedSetup: func(context.Context) error {
		text, err := os.ReadFile("/etc/pcp/db/password")
		password = strings.TrimSpace(string(text))
		return err
	}}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(pmda.Func(pmda.Metric{Name: "db.has_password"}, func() bool { return password != "" }))
	})
}

// A source that relays metrics can tell whether a name has been served with another type.
func ExampleRegistry_LastDesc() {
	t, done := exampletest.New()
	defer done()
	agent := pmda.Agent{Name: "relay", Domain: 480, Timeout: time.Minute}
	var reg *pmda.Registry
	size := pmda.Func(pmda.Metric{Name: "relay.size"}, func() uint32 { return 1 })
	c := pmdatest.Start(t, agent, func(_ context.Context, r *pmda.Registry) error {
		reg = r
		return reg.Register(size)
	}).Client()
	fmt.Println(pmdatest.Fetch[uint32](c, "relay.size"))

	reg.Unregister(size)
	desc, found := reg.LastDesc("relay.size")
	fmt.Println(desc.Type, found)
	// Output:
	// 1
	// uint32 true
}
