package prombridge_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/prombridge"
)

// behindPMCD serves g below "app" through a real pmcd.
func behindPMCD(t testing.TB, g *script) *pcplab.PMCD {
	t.Helper()
	tree := pcplab.NewTree(t)
	var reg pmda.Registry
	pcplab.Check(t, reg.Register(prombridge.New("app", g)))
	agent := pmda.Agent{
		Name: "app", Domain: 482, IO: pmda.Unix, Addr: tree.Path("app.sock"), StateDir: tree.StateDir(),
		Timeout: 4 * time.Second, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- agent.ListenAndServe(ctx, &reg) }()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	pcplab.Eventually(t, func() error {
		_, err := os.Stat(agent.Addr)
		return err
	})
	return tree.Start(t, pcplab.Config{
		Agents: []string{"app 482 socket unix " + agent.Addr}, Roots: []string{pcplab.Dynamic("app", 482)}, Self: true,
	})
}

// grid returns a Gatherer of gauges with three labels each.
func grid(families, series int) *script {
	all := make([]*dto.MetricFamily, families)
	for i := range all {
		all[i] = gauge(fmt.Sprint("g", i))
		for j := range series {
			all[i].Metric = append(all[i].Metric, value(float64(j), "code", "200", "method", "GET", "path", fmt.Sprint("/item/", j)))
		}
	}
	return new(script).set(nil, all...)
}

// dial returns a client of d, and the ids of all the bridge's metrics.
func dial(t testing.TB, d *pcplab.PMCD) (*pmcd.Client, []pcp.PMID) {
	t.Helper()
	client, err := pmcd.Dial(t.Context(), "unix", d.Socket(), pmcd.Options{})
	pcplab.Check(t, err)
	t.Cleanup(func() { client.Close() })
	metrics, err := client.Metrics(t.Context(), "app")
	pcplab.Check(t, err)
	var ids []pcp.PMID
	for _, m := range metrics {
		ids = append(ids, m.Desc.PMID)
	}
	return client, ids
}

func TestOneGatherServesOneFetch(t *testing.T) {
	t.Parallel()
	g := grid(20, 3)
	client, ids := dial(t, behindPMCD(t, g))
	if len(ids) != 20 {
		t.Fatalf("%d metrics, want 20", len(ids))
	}
	for _, asked := range [][]pcp.PMID{ids, ids, ids[:1], ids[5:]} {
		before := g.gathers()
		_, err := client.Fetch(t.Context(), asked...)
		pcplab.Check(t, err)
		if n := g.gathers() - before; n != 1 {
			t.Errorf("a fetch of %d metrics gathered %d times", len(asked), n)
		}
	}
}

func TestOddNamesThroughPMCD(t *testing.T) {
	t.Parallel()
	var families []*dto.MetricFamily
	for i, name := range oddNames {
		families = append(families, gauge(name, value(float64(1000+i), "_say", "\"a b\"\n")))
	}
	out := behindPMCD(t, new(script).set(nil, families...)).Output(t, "pminfo", "-fl", "app")
	for i, name := range oddNames {
		if !strings.Contains(out, fmt.Sprintf(`"_say:%%22a%%20b%%22%%0A"] value %d`, 1000+i)) {
			t.Errorf("pminfo lacks the value of %.20q", name)
		}
	}
	if n := strings.Count(out, `"x_say":"\"a b\"\n"`); n != len(oddNames) || t.Failed() {
		t.Errorf("%d instances have their label:\n%s", n, out)
	}
}

func TestLoggerOutlivesAFamily(t *testing.T) {
	t.Parallel()
	g := new(script).set(nil, gauge("up", value(1)), gauge("depth", value(111, "q", "a")))
	d := behindPMCD(t, g)
	logger := d.Record(t, "app")
	logger.Await(t, "value 111")

	g.set(nil, gauge("up", value(222)))
	logger.Await(t, "value 222")
	g.set(nil, gauge("up", value(1)), gauge("depth", value(333, "q", "b")), gauge("late", value(444)))
	logger.Await(t, `"q:b"] value 333`)
	logger.Await(t, "value 444")
	if logger.Finish(t); d.Drops("app") > 0 {
		t.Errorf("pmcd dropped the agent:\n%s", d.Log())
	}
}

// BenchmarkFetch measures the bridge and pmcd: its Gather costs nothing.
func BenchmarkFetch(b *testing.B) {
	for _, size := range [][2]int{{10, 10}, {500, 100}, {1, 50_000}} {
		b.Run(fmt.Sprintf("%dx%d", size[0], size[1]), func(b *testing.B) {
			client, ids := dial(b, behindPMCD(b, grid(size[0], size[1])))
			fetch := func() {
				_, err := client.Fetch(b.Context(), ids...)
				pcplab.Check(b, err)
			}
			fetch() // gives the instances their ids
			b.ReportAllocs()
			for b.Loop() {
				fetch()
			}
		})
	}
}
