package faults

import (
	"context"
	"errors"
	"net/url"
	"os"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// A wrapper is a Handler of an author's own, around a Registry.
type wrapper struct {
	*pmda.Registry
	before func()
}

func (w wrapper) Fetch(ctx context.Context, f *pmda.Fetch) error {
	w.before()
	return w.Registry.Fetch(ctx, f)
}

func serveWrapped(t *testing.T, before func(), sources ...pmda.Source) *client {
	t.Helper()
	c, _ := serveHandler(t, wrapper{newRegistry(t, sources...), before})
	return c
}

func TestHungCollectorBehindAWrapper(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	c := serveWrapped(t, func() {}, pmda.Func(pmda.Metric{Name: "faulty.hung"}, g.pass))
	c.awaitCodes(t, map[string]pcp.Error{"faulty.hung": pcp.ErrAgain, "faulty.pid": 0})
	g.open()
	c.awaitCodes(t, map[string]pcp.Error{"faulty.hung": 0, "faulty.pid": 0})
}

func TestHungHandler(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	c := serveWrapped(t, func() { g.pass() })
	id := c.desc(t, "faulty.pid").PMID
	for range 20 {
		if result, err := c.Fetch(t.Context(), id); err != nil || result.Vectors[0].Code != pcp.ErrAgain {
			t.Fatalf("while stuck: %v, %v", result, err)
		}
	}
	g.wantCalls(t, 1)
	g.open()
	number(t, c.daemon, "faulty.pid")
}

func TestHungTree(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	found := false
	c, _ := serve(t, &pmda.Tree{Prefix: "faulty.tree", Refresh: func(_ context.Context, reg *pmda.Registry) error {
		if g.pass(); found {
			return nil
		}
		found = true
		return reg.Register(pmda.Func(pmda.Metric{Name: "faulty.tree.pid"}, os.Getpid))
	}})
	c.daemon.Await(t, "value", "pminfo", "-f", "faulty")
	g.wantCalls(t, 1)
	g.open()
	number(t, c.daemon, "faulty.tree.pid")
}

// A silentError panics in the one method that is not needed to log it.
type silentError struct{ cause *url.Error }

func (silentError) Error() string   { return "no backend" }
func (e silentError) Timeout() bool { return e.cause.Timeout() }

func TestErrorsThatPanicWhenExamined(t *testing.T) {
	t.Parallel()
	failing := func(name string, err error) pmda.Source {
		return &pmda.Group[int]{
			Collect: func(context.Context) (int, error) { return 0, err },
			Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: name}, func(n int) int { return n })},
		}
	}
	c, _ := serve(t, failing("faulty.typed_nil", (*url.Error)(nil)), failing("faulty.silent", silentError{}))
	c.awaitCodes(t, map[string]pcp.Error{"faulty.typed_nil": pcp.ErrGeneric, "faulty.silent": pcp.ErrGeneric, "faulty.pid": 0})
}

func TestFaultsAreCounted(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	reg := newRegistry(t, pmda.Func(pmda.Metric{Name: "faulty.hung"}, g.pass),
		pmda.Func(pmda.Metric{Name: "faulty.panicking"}, func() int { panic(errors.New("out of cheese")) }))
	pcplab.Check(t, reg.RegisterSelf("faulty.agent"))
	c, _ := serveHandler(t, reg)
	c.awaitCodes(t, map[string]pcp.Error{"faulty.hung": pcp.ErrAgain, "faulty.panicking": pcp.ErrGeneric})
	for _, name := range []string{"requests", "timeouts", "panics"} {
		if n := number(t, c.daemon, "faulty.agent."+name); n == 0 {
			t.Errorf("no %s were counted", name)
		}
	}
	c.daemon.Await(t, `"faulty.hung"] value 1`, "pminfo", "-f", "faulty.agent.collector.timeouts")
}
