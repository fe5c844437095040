package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestEverythingPassesThrough(t *testing.T) {
	t.Parallel()
	h := startHost(t)
	logger := h.Record(t, "hub")
	t.Run("types", h.testTypes)
	t.Run("tables", h.testTables)
	t.Run("stores", h.testStores)
	t.Run("events", h.testEvents)
	t.Run("identity", h.testIdentity)
	t.Run("trees", h.testTrees)
	t.Run("replicas", h.testReplicas)
	t.Run("handlers", h.testHandlers)
	h.publish(t, pmda.Agent{Name: "odd"}, oddRegistry(t))
	logger.Await(t, "value 6", "hub.odd.found.9._")
	logger.AwaitRecords(t, 2, "hub.control.up")
	logger.Finish(t)
	wantAll(t, h.Output(t, "pminfo", "-f", "hub.control.up", "hub.control.user"), `"my_types"] value 0`, fmt.Sprint(`"my_types"] value `, os.Geteuid()))
}

// oddRegistry has names that are legal, and that pmlogger might not expect.
func oddRegistry(t *testing.T) *pmda.Registry {
	t.Helper()
	rows := new(pmda.Map[int])
	for _, name := range []string{"", " ", "two\nlines", "nul\x00", `"[`, strings.Repeat("i", 4096)} {
		*rows.Get(name) = 6
	}
	return registry(t, constant(strings.Repeat("n", 1024), 1), constant(strings.Repeat("a.", 31)+"z", 1),
		&pmda.Tree{Prefix: "found", Refresh: func(context.Context, *pmda.Registry) error { return nil }},
		rows.Table(&pmda.InDom{Name: "odd"}, pmda.Col(pmda.Metric{Name: "found.9._"}, func(n *int) int { return *n })))
}

func (h host) testTypes(t *testing.T) {
	reg := registry(t,
		constant("my_types.i32", int32(-1)), constant("u64", uint64(1<<63)), constant("f32", float32(0.5)),
		constant("text", "two words"), constant("blob", []byte{1, 2}),
		pmda.Func(pmda.Metric{
			Name: "my_types.sent", Aliases: []string{"my_types.out"}, Help: "bytes sent\nSince the start.",
			Sem: pcp.Counter, Units: pcp.KiB, Labels: pcp.Labels{pcp.NewLabel("way", "out")}, ID: pmda.FixedID(3, 1),
		}, func() float64 { return 1.5 }))
	pcplab.Check(t, errors.Join(
		reg.SetAgentLabels(pcp.Labels{pcp.NewLabel("version", 2)}), reg.SetClusterLabels(3, pcp.Labels{pcp.NewLabel("part", "net")})))
	awaitText(t, h.publish(t, pmda.Agent{Name: "my-types"}, reg).logged, "as=hub.my_types")
	wantAll(t, h.Await(t, "value 1.5", "pminfo", "-dfltT", "hub.my_types"),
		"hub.my_types.i32", "value -1", "value 9223372036854775808", "value 0.5", `value "two words"`, "[0102]",
		"hub.my_types.sent [bytes sent]", "hub.my_types.out", "Since the start.", "Semantics: counter  Units: Kbyte",
		`"way":"out"`, `"part":"net"`, `"version":2`, `"service":"my_types"`)
	pcplab.Check(t, reg.SetMetricLabels("my_types.sent", pcp.Labels{pcp.NewLabel("way", "away")}))
	h.Await(t, `"way":"away"`, "pminfo", "-l", "hub.my_types.sent")
}

func (h host) testTables(t *testing.T) {
	var skipped atomic.Bool
	column := func(name string) []pmda.Column[int] {
		return []pmda.Column[int]{pmda.Col(pmda.Metric{Name: name}, func(n int) int { return n })}
	}
	h.publish(t, pmda.Agent{Name: "tables"}, registry(t,
		&pmda.Table[int]{
			InDom: &pmda.InDom{Name: "regions", Help: "the regions", Labels: pcp.Labels{pcp.NewLabel("kind", "region")}},
			Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
				if rows.Fetching() && !rows.Wants("eu east") {
					skipped.Store(true)
				}
				rows.Add("eu east", 1)
				rows.Add("eu west", 2)
				return nil
			},
			Labels: func(n int) pcp.Labels { return pcp.Labels{pcp.NewLabel("number", n)} }, Columns: column("regions"),
		},
		&pmda.Table[int]{
			InDom: &pmda.InDom{Name: "workers", Numbered: true}, Columns: column("workers"),
			Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
				rows.AddID(4711, "worker", 1)
				rows.AddID(4712, "worker", 2)
				return nil
			},
		}))
	c := h.client(t)
	awaitValues(t, c, "hub.tables.regions", "eu east=1 eu_west=2")
	wantAll(t, h.Output(t, "pminfo", "-fl", "hub.tables"), `inst [4712 or "4712 worker"] value 2`, `"kind":"region"`, `"number":2`)

	desc, err := c.Metric(t.Context(), "hub.tables.regions")
	pcplab.Check(t, err)
	if help, _, _ := c.Help(t.Context(), pcp.Subject{Level: pcp.LevelInDom, InDom: desc.InDom}); help != "the regions" {
		t.Errorf("the domain's help is %q", help)
	}
	west, err := c.InstanceID(t.Context(), desc.InDom, "eu west")
	pcplab.Check(t, err)
	c.SetProfile(pmcd.Only(desc.InDom, west))
	if awaitValues(t, c, "hub.tables.regions", "eu_west=2"); !skipped.Load() {
		t.Error("the profile did not reach the service")
	}
}

func (h host) testStores(t *testing.T) {
	var level atomic.Int64
	h.publish(t, pmda.Agent{Name: "stores"}, registry(t, constant("fixed", 1),
		pmda.Func(pmda.Metric{Name: "level"}, level.Load).OnStore(func(_ context.Context, value int64) error {
			if value > 9 {
				return pcp.ErrTooBig
			}
			level.Store(value)
			return nil
		})))
	h.Await(t, "value 0", "pminfo", "-f", "hub.stores.level")
	if h.Output(t, "pmstore", "hub.stores.level", "5"); level.Load() != 5 {
		t.Errorf("the level is %d", level.Load())
	}
	for metric, want := range map[string]string{"hub.stores.level": "Result size exceeded", "hub.stores.fixed": "No permission"} {
		out, _ := h.Run("pmstore", metric, "10")
		wantAll(t, out, want)
	}
}

func (h host) testEvents(t *testing.T) {
	queue := &pmda.Queue[string]{
		Metric: pmda.Metric{Name: "records"},
		Params: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "line"}, func(line string) string { return line })},
		Filter: func(_ context.Context, spec string) (func(string) bool, error) {
			return func(line string) bool { return strings.Contains(line, spec) }, nil
		},
	}
	h.publish(t, pmda.Agent{Name: "events"}, registry(t, queue))
	h.Await(t, "hub.events.records", "pminfo", "hub.events")
	awaitReaders := func(want int) { // of which pmlogger is one
		awaitText(t, func() string { return fmt.Sprintf("%+v", queue.Stats()) }, fmt.Sprint("Clients:", want))
	}
	awaitReaders(1)
	all := h.Background(t, "stdbuf", "-oL", pcplab.NeedTool(t, "pmevent"), "-t", "50msec", "hub.events.records")
	some := h.Background(t, "stdbuf", "-oL", pcplab.NeedTool(t, "pmevent"), "-t", "50msec", "-x", "soup", "hub.events.records")
	awaitReaders(3)
	queue.Add(time.Now(), "some tea")
	queue.Add(time.Now(), "some soup")
	wantAll(t, all.Await(t, "some soup"), "hub.events.line", "some tea")
	if out := some.Await(t, "some soup"); strings.Contains(out, "tea") {
		t.Errorf("the filter let everything through:\n%s", out)
	}
	pcplab.Check(t, errors.Join(all.Kill(), some.Kill()))
	awaitReaders(1)
}

func (h host) testIdentity(t *testing.T) {
	who := func() *pmda.Registry {
		return registry(t, &pmda.Group[string]{
			Collect: func(ctx context.Context) (string, error) {
				uid, _ := pmda.ClientFrom(ctx).UserID()
				pid, _ := pmda.ClientFrom(ctx).ProcessID()
				return fmt.Sprint(uid, " ", pid, " ", pmda.ClientFrom(ctx).Container()), nil
			},
			Columns: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "client"}, func(s string) string { return s })},
		})
	}
	h.publish(t, pmda.Agent{Name: "curious", Credentials: true}, who())
	h.publish(t, pmda.Agent{Name: "incurious"}, who())
	c := h.client(t)
	awaitValues(t, c, "hub.curious.client", fmt.Sprint(os.Geteuid(), " ", os.Getpid(), " "))
	awaitValues(t, c, "hub.incurious.client", "-1 -1 ")
	wantAll(t, h.Output(t, "pminfo", "-h", h.Addr(), "--container", "box", "-f", "hub.curious.client"), `"-1 -1 box"`)
}

func (h host) testTrees(t *testing.T) {
	var present atomic.Bool
	rare := constant("found.rare", 5)
	h.publish(t, pmda.Agent{Name: "trees"}, registry(t, constant("always", 1), &pmda.Tree{
		Prefix: "found",
		Refresh: func(_ context.Context, reg *pmda.Registry) error {
			if !present.Load() {
				reg.Unregister(rare)
			} else if err := reg.Register(rare); !errors.Is(err, pmda.ErrConflict) {
				return err
			}
			return nil
		},
	}))
	h.Await(t, "hub.trees.always", "pminfo", "hub.trees")
	present.Store(true)
	wantAll(t, h.Output(t, "pminfo", "-f", "hub.trees"), "hub.trees.found.rare\n    value 5")
	c := h.client(t)
	desc, err := c.Metric(t.Context(), "hub.trees.found.rare")
	pcplab.Check(t, err)

	present.Store(false)
	if out := h.Output(t, "pminfo", "hub.trees"); out != "hub.trees.always\n" {
		t.Errorf("the names are %q", out)
	}
	awaitValues(t, c, "hub.trees.found.rare", "")

	// A client that only fetches, as pmlogger does, sees it return.
	present.Store(true)
	always, err := c.Lookup(t.Context(), "hub.trees.always")
	pcplab.Check(t, err)
	awaitText(t, func() string {
		result, err := c.Fetch(t.Context(), always, desc.PMID)
		pcplab.Check(t, err)
		return result.Vectors[1].String()
	}, "=5")
}

func (h host) testReplicas(t *testing.T) {
	c := h.client(t)
	start := func(replica string, value int64) *service {
		orders := new(pmda.Map[int64])
		*orders.Get("tea") = value
		reg := registry(t, constant("up", value),
			orders.Table(&pmda.InDom{Name: "items"}, pmda.Col(pmda.Metric{Name: "orders"}, func(n *int64) int64 { return *n })))
		pcplab.Check(t, reg.SetAgentLabels(pcp.Labels{pcp.NewLabel("version", value)}))
		return h.publish(t, pmda.Agent{Name: "web", Replica: replica}, reg)
	}
	a := start("a", 1)
	awaitValues(t, c, "hub.web.up", "a=1")
	start("b", 2)
	awaitValues(t, c, "hub.web.up", "a=1 b=2")
	awaitValues(t, c, "hub.web.orders", "a::tea=1 b::tea=2")
	wantAll(t, h.Output(t, "pminfo", "-l", "hub.web.orders"), `"replica":"b"`, `"service":"web"`, `"version":1`, `"version":2`)
	a.stop()
	awaitValues(t, c, "hub.web.orders", "b::tea=2")
}

// A doubler serves twice what its registry has.
type doubler struct{ *pmda.Registry }

func (d doubler) Fetch(ctx context.Context, f *pmda.Fetch) error {
	err := d.Registry.Fetch(ctx, f)
	for _, v := range f.All() {
		v.Clear()
		v.Add(pcp.NoInstance, pcp.ValueOf(2))
	}
	return err
}

func (h host) testHandlers(t *testing.T) {
	reg, c := registry(t, constant("n", 1)), h.client(t)
	h.publish(t, pmda.Agent{Name: "wrapped"}, doubler{reg})
	awaitValues(t, c, "hub.wrapped.n", "2")
	ready := reg.NotReady()
	if got, err := values(t.Context(), c, "hub.wrapped.n"); !errors.Is(err, pcp.ErrAgain) {
		t.Errorf("a handler that is not ready gives %q, %v", got, err)
	}
	ready()
	awaitValues(t, c, "hub.wrapped.n", "2")
}
