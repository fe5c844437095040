package features

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestTwentyThousandMetricsComeAndGo(t *testing.T) {
	t.Parallel()
	const groups, each = 20, 1000
	reg := registry(t, constant("demo.steady", 1))
	pmcd := lab{}.start(t, reg)
	sources := make([][]pmda.Source, groups)
	for g := range sources {
		for m := range each {
			sources[g] = append(sources[g], constant(fmt.Sprintf("demo.g%d.m%d", g, m), g*each+m))
		}
	}
	// inParallel changes every group from a goroutine of its own, while a client fetches.
	inParallel := func(change func([]pmda.Source)) {
		var wg sync.WaitGroup
		for _, group := range sources {
			wg.Go(func() { change(group) })
		}
		wantAll(t, attempt(pmcd, "pmprobe", "-v", "demo.steady"), "demo.steady 1 1\n")
		wg.Wait()
	}
	register := func(group []pmda.Source) {
		if err := reg.Register(group...); err != nil {
			t.Error(err)
		}
	}

	inParallel(register)
	if n := strings.Count(pmcd.Output(t, "pminfo", "demo"), "\n"); n != groups*each+1 {
		t.Errorf("pminfo lists %d metrics", n)
	}
	// So many names have colliding hashes, and get their ids in order of arrival.
	before := pmcd.Output(t, "pminfo", "-mf", "demo.g19")
	wantAll(t, before, "value 19000\n", "value 19999\n")

	inParallel(func(group []pmda.Source) { reg.Unregister(group...) })
	if out := pmcd.Output(t, "pminfo", "demo"); out != "demo.steady\n" {
		t.Errorf("after removal: %.200s", out)
	}
	wantAll(t, attempt(pmcd, "pminfo", "-f", "demo.g19.m0"), "No value(s) available")

	register(sources[19])
	if after := pmcd.Output(t, "pminfo", "-mf", "demo.g19"); after != before {
		t.Error("the metrics came back with other ids or values")
	}
}

func TestNewMetricReachesARunningPmlogger(t *testing.T) {
	t.Parallel()
	first := constant("demo.first", 111)
	reg := registry(t, first, constant("demo.steady", 1))
	pmcd := lab{config: pcplab.Config{Self: true}}.start(t, reg)
	logger := pmcd.Record(t, "demo")
	logger.Await(t, "value 111")

	reg.Unregister(first)
	must(t, reg.Register(constant("demo.second", 222)))
	logger.Await(t, "(demo.second): value 222")
	must(t, reg.Register(constant("demo.first", 333)))
	logger.Await(t, "(demo.first): value 333")
	logger.Finish(t)
}

func TestAliasesAndSeveralRoots(t *testing.T) {
	t.Parallel()
	config := pcplab.Config{
		Roots:  []string{pcplab.Dynamic("demo", domain), pcplab.Dynamic("legacy", domain), "deep"},
		Blocks: "deep {\n" + pcplab.Dynamic("down", domain) + "\n}\n",
	}
	pmcd := lab{config: config}.start(t, registry(t,
		pmda.Func(pmda.Metric{Name: "demo.size", Aliases: []string{"legacy.bytes"}, ID: pmda.FixedID(1, 2)}, func() int { return 9 }),
		constant("deep.down.here", 3)))
	wantAll(t, pmcd.Output(t, "pmprobe", "-v"), "demo.size 1 9\n", "legacy.bytes 1 9\n", "deep.down.here 1 3\n")
	wantAll(t, pmcd.Output(t, "pminfo", "-m", "legacy"), "legacy.bytes PMID: 400.1.2\n")
	wantAll(t, pmcd.Output(t, "pminfo", "-m", "400.1.2"), "demo.size")
}

func TestTreeFindsNamesWhenClientsAsk(t *testing.T) {
	t.Parallel()
	var devices atomic.Int32
	var known int32
	pmcd := lab{}.start(t, registry(t, &pmda.Tree{Prefix: "demo.device", Refresh: func(_ context.Context, reg *pmda.Registry) error {
		for ; known < devices.Load(); known++ {
			if err := reg.Register(constant(fmt.Sprint("demo.device.d", known), known)); err != nil {
				return err
			}
		}
		return nil
	}}))
	devices.Store(1)
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo"), "demo.device.d0 1 0\n")
	devices.Store(2)
	wantAll(t, pmcd.Output(t, "pmprobe", "-v", "demo.device.d1"), "demo.device.d1 1 1\n")
}

func TestBadDeclarationsAreRefusedWhileServing(t *testing.T) {
	t.Parallel()
	reg := registry(t, constant("demo.disk.size", 1))
	pmcd := lab{}.start(t, reg)
	for _, m := range []pmda.Metric{
		{Name: "demo.disk.size"}, {Name: "demo.disk"}, {Name: "demo.disk.size.max"}, {Name: "demo.9lives"}, {Name: "demo.a-b"},
		{Name: "demo.cluster", ID: pmda.FixedID(4096, 0)}, {Name: "demo.item", ID: pmda.FixedID(0, 1024)},
	} {
		err := reg.Register(constant("demo.bystander", 1), pmda.Func(m, func() int { return 1 }))
		if err == nil || !strings.Contains(err.Error(), m.Name) {
			t.Errorf("%s: got %v", m.Name, err)
		}
	}
	if out := pmcd.Output(t, "pminfo", "demo"); out != "demo.disk.size\n" {
		t.Errorf("the agent now has:\n%s", out)
	}
}
