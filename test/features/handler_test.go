package features

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// timesTable computes demo.tN for any N from the name alone, which no registry could.
type timesTable struct {
	pmda.BaseHandler
	offset int64
}

var factors = pcp.NewInDomID(domain, 0)

func (*timesTable) Leaves(_ context.Context, name string) ([]pcp.Leaf, error) {
	n := 1
	if _, err := fmt.Sscanf(name, "demo.t%d", &n); err != nil && name != "demo" {
		return nil, nil
	}
	return []pcp.Leaf{{Name: fmt.Sprint("demo.t", n), PMID: pcp.NewPMID(domain, 0, n)}}, nil
}

func (*timesTable) Names(_ context.Context, id pcp.PMID) ([]string, error) {
	return []string{fmt.Sprint("demo.t", id.Item())}, nil
}

func (*timesTable) Desc(_ context.Context, id pcp.PMID) (pcp.Desc, error) {
	return pcp.Desc{PMID: id, Type: pcp.TypeInt64, InDom: factors, Sem: pcp.Discrete}, nil
}

func (*timesTable) Instances(context.Context, pcp.InstanceQuery) ([]pcp.Instance, error) {
	return []pcp.Instance{{ID: 2, Name: "twice"}, {ID: 3, Name: "thrice"}}, nil
}

func (h *timesTable) Fetch(_ context.Context, f *pmda.Fetch) error {
	for id, values := range f.All() {
		for factor := int32(2); factor <= 3; factor++ {
			if f.Wants(factors, factor) {
				values.Add(factor, pcp.ValueOf(int64(id.Item())*int64(factor)+h.offset))
			}
		}
		if id.Item() == 13 {
			values.Fail(pcp.ErrValue)
		}
	}
	return nil
}

func (h *timesTable) Store(_ context.Context, samples []pcp.Sample) error {
	h.offset, _ = pcp.As[int64](samples[0].Value)
	return nil
}

func (*timesTable) Help(_ context.Context, s pcp.Subject) (string, error) {
	return fmt.Sprintf("multiples of %d\nNothing more.", s.PMID.Item()), nil
}

func (*timesTable) Labels(_ context.Context, s pcp.Subject) ([]pcp.LabelSet, error) {
	if s.Level != pcp.LevelMetric {
		return nil, nil
	}
	return []pcp.LabelSet{{Instance: pcp.NoInstance, Labels: pcp.Labels{pcp.NewLabel("base", s.PMID.Item())}}}, nil
}

func TestHandlerWithoutARegistry(t *testing.T) {
	t.Parallel()
	pmcd := lab{}.start(t, new(timesTable))
	wantAll(t, pmcd.Output(t, "pminfo", "-mdfltT", "demo.t70"), "PMID: 400.0.70 [multiples of 70]", "Nothing more.", "Semantics: discrete",
		`inst [2 or "twice"] value 140`, `inst [3 or "thrice"] value 210`, `"base":70`, `"agent":"demo"`)
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo", "demo.t13"), "demo.t1 2 2 3\n", fmt.Sprintf("demo.t13 %d ", pcp.ErrValue))
	wantAll(t, pmcd.Output(t, "pminfo", "-m", "400.0.5"), "demo.t5")
	wantAll(t, attempt(pmcd, "pminfo", "demo.other"), "Unknown metric name")
	pmcd.Output(t, "pmstore", "demo.t1", "1000")
	out := pmcd.Output(t, "pmval", "-s", "1", "-i", "thrice", "demo.t2")
	wantAll(t, out, "1006")
	wantNone(t, out, "1004")
}

// alarms builds event records itself, each with different parameters.
type alarms struct{ *pmda.Registry }

var alarmsID = pcp.NewPMID(domain, 0, 0)

func (h alarms) Fetch(ctx context.Context, f *pmda.Fetch) error {
	err := h.Registry.Fetch(ctx, f)
	for id, values := range f.All() {
		if id == alarmsID {
			values.Clear()
			values.Add(pcp.NoInstance, pcp.EventsValue(
				pcp.Event{Time: time.Now(), Flags: pcp.EventStart, Params: []pcp.EventParam{{PMID: alarmsID + 1, Value: pcp.ValueOf("fire")}}},
				pcp.Event{Time: time.Now(), Missed: 3},
				pcp.Event{Time: time.Now(), Flags: pcp.EventEnd}))
		}
	}
	return err
}

func TestHandlerAroundARegistry(t *testing.T) {
	t.Parallel()
	pmcd := lab{}.start(t, alarms{registry(t, constant("demo.plain", 5), &pmda.Queue[string]{
		Metric: pmda.Metric{Name: "demo.alarms", ID: pmda.FixedID(0, 0)},
		Params: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "demo.cause", ID: pmda.FixedID(0, 1)}, func(s string) string { return s })},
	})})
	wantAll(t, pmcd.Output(t, "pmevent", "-s", "1", "demo.alarms"), "(start)", `demo.cause "fire"`, "3 missed", "(end)")
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo.plain", "demo.alarms"), "demo.plain 1 5\n", "demo.alarms 1 [3 event records")
}

func TestNotReadySpellsKeepTheStreamInStep(t *testing.T) {
	t.Parallel()
	reg := registry(t, constant("demo.number", 7), constant("demo.text", "seven"))
	pmcd := lab{}.start(t, reg)
	// pmcd can overlook "ready" until another client wakes it, which Await does.
	wantInStep := func() {
		wantAll(t, pmcd.Await(t, "value 7", "pminfo", "-df", "demo.number"), "64-bit int")
		wantAll(t, pmcd.Await(t, `value "seven"`, "pminfo", "-df", "demo.text"), "Data Type: string")
	}

	reg.NotReady()() // No request comes while it is not ready.
	wantInStep()

	ready := reg.NotReady()
	wantAll(t, attempt(pmcd, "pminfo", "-f", "demo.number"), "Try again")
	wantNone(t, attempt(pmcd, "pminfo", "-f", "demo"), "value")
	ready()
	ready() // again, by mistake
	wantInStep()

	ctx, stop := context.WithCancel(t.Context())
	var flapping sync.WaitGroup
	flapping.Go(func() {
		for ctx.Err() == nil {
			ready := reg.NotReady()
			attempt(pmcd, "pminfo", "-d", "demo.text")
			ready()
			attempt(pmcd, "pminfo", "-d", "demo.text")
		}
	})
	for range 20 {
		if out := attempt(pmcd, "pminfo", "-df", "demo.number"); strings.Contains(out, "string") || strings.Contains(out, "IPC") {
			t.Errorf("out of step:\n%s", out)
		}
	}
	stop()
	flapping.Wait()
	wantInStep()
}

func TestNotReadyKeyword(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	line := fmt.Sprintf("roster %d pipe binary notready %s --notready %s", domain, pcplab.Build(t, rosterPackage), tree.Path("names"))
	pmcd := tree.Start(t, pcplab.Config{
		Agents: []string{line}, Roots: []string{"roster"}, Blocks: "roster {\n length 400:0:0\n}\n",
	})
	wantAll(t, attempt(pmcd, "pminfo", "-d", "roster.length"), "Try again")
	setRoster(t, tree, "abc") // which its set-up is waiting for
	pmcd.Await(t, `"abc"] value 3`, "pminfo", "-f", "roster.length")
	wantNoDrop(t, pmcd, "roster")
}
