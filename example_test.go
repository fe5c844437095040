package pmda_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// A whole agent, with a flag of its own.
func Example() {
	greeting := flag.String("greeting", "hello", "what to serve")
	agent := pmda.Agent{Name: "hello", Domain: 480}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		return reg.Register(
			pmda.Func(pmda.Metric{Name: "hello.cpus", Help: "usable CPUs"}, runtime.NumCPU),
			pmda.Func(pmda.Metric{Name: "hello.greeting", Sem: pcp.Discrete}, func() string { return *greeting }))
	})
}

// An agent inside a service. The handler only does atomic adds.
func ExampleAgent_ListenAndServe() {
	var reg pmda.Registry
	var busy atomic.Int64
	var hits pmda.Map[atomic.Uint64]
	err := reg.Register(
		pmda.Func(pmda.Metric{Name: "web.busy", Help: "requests being served"}, busy.Load),
		hits.Table(&pmda.InDom{Name: "web.route"},
			pmda.Col(pmda.Metric{Name: "web.hits", Sem: pcp.Counter, Units: pcp.Count}, (*atomic.Uint64).Load)))
	if err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "web", Domain: 482, IO: pmda.Unix, Addr: "/run/web/pmda.sock"}
	go func() { log.Print(agent.ListenAndServe(context.Background(), &reg)) }()

	http.HandleFunc("/search", func(_ http.ResponseWriter, r *http.Request) {
		busy.Add(1)
		defer busy.Add(-1)
		hits.Get(r.Pattern).Add(1)
	})
	log.Fatal(http.ListenAndServe("localhost:8080", nil))
}

// The steps of a C agent's main function, one at a time.
func ExampleAgent_Connect() {
	ctx := context.Background()
	agent := pmda.Agent{Name: "hello", Domain: 480}
	if err := agent.Parse(flag.CommandLine, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
	conn, err := agent.Connect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	var reg pmda.Registry
	err = errors.Join(agent.OpenLog(), agent.SetUser(), reg.Register(pmda.Func(pmda.Metric{Name: "hello.cpus"}, runtime.NumCPU)))
	if err != nil {
		log.Fatal(err)
	}
	if err := conn.Serve(ctx, &reg); err != nil {
		log.Fatal(err)
	}
}

func ExampleRegistry_Register() {
	var reg pmda.Registry
	fmt.Println(reg.Register(pmda.Func(pmda.Metric{Name: "hello.cpus"}, runtime.NumCPU)))
	fmt.Println(reg.Register(pmda.Func(pmda.Metric{Name: "hello.cpus.online"}, runtime.NumCPU)))
	// Output:
	// <nil>
	// pmda: metric "hello.cpus.online": conflict: nothing can lie below hello.cpus, which is a metric
}

func ExampleGroup() {
	memory := &pmda.Group[*runtime.MemStats]{
		Collect: func(context.Context) (*runtime.MemStats, error) {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return &stats, nil
		},
		Columns: []pmda.Column[*runtime.MemStats]{
			pmda.Col(pmda.Metric{Name: "app.heap", Help: "live heap", Units: pcp.Bytes},
				func(s *runtime.MemStats) uint64 { return s.HeapAlloc }),
			pmda.Col(pmda.Metric{Name: "app.paused", Help: "time stopped for GC", Sem: pcp.Counter},
				func(s *runtime.MemStats) time.Duration { return time.Duration(s.PauseTotalNs) }),
		},
	}
	fmt.Println(new(pmda.Registry).Register(memory))
	// Output: <nil>
}

func ExampleTable() {
	files := &pmda.Table[os.FileInfo]{
		InDom: &pmda.InDom{Name: "spool.file", Help: "files in the spool"},
		Collect: func(_ context.Context, rows *pmda.Rows[os.FileInfo]) error {
			entries, err := os.ReadDir("/var/spool/acme")
			for _, entry := range entries {
				if info, err := entry.Info(); err == nil {
					rows.Add(entry.Name(), info)
				}
			}
			return err
		},
		Labels: func(f os.FileInfo) pcp.Labels { return pcp.Labels{pcp.NewLabel("folder", f.IsDir())} },
		Columns: []pmda.Column[os.FileInfo]{
			pmda.Col(pmda.Metric{Name: "spool.size", Help: "length", Units: pcp.Bytes}, os.FileInfo.Size),
			pmda.Col(pmda.Metric{Name: "spool.age", Help: "time since the last write"},
				func(f os.FileInfo) time.Duration { return time.Since(f.ModTime()) }),
		},
	}
	fmt.Println(new(pmda.Registry).Register(files))
	// Output: <nil>
}

func ExampleScalar_OnStore() {
	var workers atomic.Uint32
	setting := pmda.Func(pmda.Metric{Name: "app.workers", Help: "size of the pool", Sem: pcp.Discrete}, workers.Load).
		CheckStore(func(ctx context.Context, n uint32) error {
			if uid, known := pmda.ClientFrom(ctx).UserID(); !known || uid != 0 {
				return pcp.ErrPermission
			}
			if n > 64 {
				return fmt.Errorf("%d workers are too many", n)
			}
			return nil
		}).
		OnStore(func(_ context.Context, n uint32) error {
			workers.Store(n)
			return nil
		})
	fmt.Println(new(pmda.Registry).Register(setting))
	// Output: <nil>
}

func ExampleQueue() {
	alerts := &pmda.Queue[string]{
		Metric: pmda.Metric{Name: "app.alerts", Help: "alerts as they are raised"},
		Params: []pmda.Column[string]{
			pmda.Col(pmda.Metric{Name: "app.alert.text", Help: "what happened"}, func(text string) string { return text }),
		},
		Filter: func(_ context.Context, spec string) (func(string) bool, error) {
			return func(text string) bool { return strings.Contains(text, spec) }, nil
		},
	}
	alerts.Add(time.Now(), "disk full")
	fmt.Println(new(pmda.Registry).Register(alerts), alerts.Stats().Added)
	// Output: <nil> 1
}

// A metric for each of the kernel's virtual memory settings, found when first asked for.
func ExampleTree() {
	known := map[string]bool{}
	settings := &pmda.Tree{Prefix: "vm", Refresh: func(_ context.Context, reg *pmda.Registry) error {
		entries, err := os.ReadDir("/proc/sys/vm")
		for _, entry := range entries {
			if name := entry.Name(); !known[name] {
				known[name] = true
				err = errors.Join(err, reg.Register(&pmda.Group[[]byte]{
					Collect: func(context.Context) ([]byte, error) { return os.ReadFile("/proc/sys/vm/" + name) },
					Columns: []pmda.Column[[]byte]{
						pmda.Col(pmda.Metric{Name: "vm." + name}, func(b []byte) string { return strings.TrimSpace(string(b)) }),
					},
				}))
			}
		}
		return err
	}}
	fmt.Println(new(pmda.Registry).Register(settings))
	// Output: <nil>
}

// clock serves one metric, with no Registry.
type clock struct {
	pmda.BaseHandler
	id pcp.PMID
}

func (c *clock) Leaves(context.Context, string) ([]pcp.Leaf, error) {
	return []pcp.Leaf{{Name: "clock.now", PMID: c.id}}, nil
}

func (c *clock) Desc(_ context.Context, id pcp.PMID) (pcp.Desc, error) {
	if id != c.id {
		return pcp.Desc{}, pcp.ErrPMID
	}
	return pcp.Desc{Type: pcp.TypeInt64, Units: pcp.Seconds}, nil
}

func (c *clock) Fetch(_ context.Context, f *pmda.Fetch) error {
	for id, values := range f.All() {
		if id == c.id {
			values.Add(pcp.NoInstance, pcp.ValueOf(time.Now().Unix()))
		} else {
			values.Fail(pcp.ErrPMID)
		}
	}
	return nil
}

func ExampleHandler() {
	agent := pmda.Agent{Name: "clock", Domain: 483}
	agent.Wrap = func(*pmda.Registry) pmda.Handler { return &clock{id: pcp.NewPMID(agent.Domain, 0, 0)} }
	agent.Main(nil)
}
