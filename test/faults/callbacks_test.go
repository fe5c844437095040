package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// A gate holds up its callers, whatever their context says, until it is opened.
type gate struct {
	calls  atomic.Int32
	opened chan struct{}
	open   func()
}

func newGate(t *testing.T) *gate {
	t.Helper()
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass() int {
	g.calls.Add(1)
	<-g.opened
	return 1
}

func (g *gate) wantCalls(t *testing.T, want int32) {
	t.Helper()
	pcplab.Eventually(t, func() error { // A request can run out of time before its callback begins.
		if got := g.calls.Load(); got != want {
			return fmt.Errorf("%d calls are stuck; want %d", got, want)
		}
		return nil
	})
}

func TestHungCollectors(t *testing.T) {
	t.Parallel()
	// One after another, these would take longer than pmcd waits. The healthy
	// metric is asked for between them.
	const hung = 12
	g := newGate(t)
	var sources []pmda.Source
	stuck, healed := map[string]pcp.Error{"faulty.pid": 0}, map[string]pcp.Error{"faulty.pid": 0}
	for i := range hung {
		name := fmt.Sprintf("faulty.%c%d", "az"[i%2], i)
		sources = append(sources, pmda.Func(pmda.Metric{Name: name}, g.pass))
		stuck[name], healed[name] = pcp.ErrAgain, 0
	}
	c, log := serve(t, sources...)

	c.awaitCodes(t, stuck)
	id := c.desc(t, "faulty.a0").PMID
	pcplab.Eventually(t, func() error {
		began := time.Now()
		if _, err := c.Fetch(t.Context(), id); err != nil || time.Since(began) < timeout {
			return err
		}
		return errors.New("later fetches wait for the timeout too")
	})
	for range 5 {
		c.awaitCodes(t, stuck)
	}
	g.wantCalls(t, hung)
	for name := range stuck {
		if name != "faulty.pid" {
			awaitText(t, log.String, "collector="+name+" ", "is late", "after=", "(*gate).pass")
		}
	}
	// A busy machine can make the healthy collector late too.
	logged := regexp.MustCompile(`.*collector=faulty\.pid.*\n`).ReplaceAllString(log.String(), "")
	if stacks, lines := strings.Count(logged, "stack="), strings.Count(logged, "\n"); stacks != hung || lines > hung+2 {
		t.Errorf("%d stacks in %d lines of log", stacks, lines)
	}

	g.open()
	c.awaitCodes(t, healed)
}

func TestGoroutinesDoNotPileUp(t *testing.T) {
	t.Parallel()
	daemon := pcplab.Start(t, onPipe(t, "-timeout", timeout.String()))
	before := number(t, daemon, "faulty.goroutines")
	c := newClient(t, daemon)
	for range 100 {
		c.awaitCodes(t, map[string]pcp.Error{"faulty.pid": 0, "faulty.stuck": pcp.ErrAgain})
	}
	if after := number(t, daemon, "faulty.goroutines"); after > before+10 {
		t.Errorf("%d goroutines became %d", before, after)
	}
	wantDrops(t, daemon, 0)
}

// callbacks are the ways in which a request other than a fetch reaches an
// author's code. Each source calls hook there and nowhere else.
var callbacks = map[string]struct {
	source  func(hook func()) pmda.Source
	request func(context.Context, *client, pcp.Desc) error
}{
	"store": {
		func(hook func()) pmda.Source {
			return pmda.Func(pmda.Metric{Name: "faulty.subject"}, os.Getpid).OnStore(func(context.Context, int) error {
				hook()
				return nil
			})
		},
		func(ctx context.Context, c *client, desc pcp.Desc) error {
			return c.Store(ctx, pcp.Sample{PMID: desc.PMID, Instance: pcp.NoInstance, Value: pcp.ValueOf(int64(1))})
		},
	},
	"instances": {
		func(hook func()) pmda.Source { return oneRow(hook, nil) },
		func(ctx context.Context, c *client, desc pcp.Desc) error {
			_, err := c.Instances(ctx, desc.InDom)
			return err
		},
	},
	"labels": {
		func(hook func()) pmda.Source {
			return oneRow(func() {}, func(int) pcp.Labels {
				hook()
				return pcp.Labels{pcp.NewLabel("n", 1)}
			})
		},
		func(ctx context.Context, c *client, desc pcp.Desc) error {
			_, err := c.Labels(ctx, pcp.Subject{Level: pcp.LevelInstances, InDom: desc.InDom})
			return err
		},
	},
}

func oneRow(collect func(), labels func(int) pcp.Labels) pmda.Source {
	return &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "faulty.row"},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			collect()
			rows.Add("only", 1)
			return nil
		},
		Labels:  labels,
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "faulty.subject"}, func(n int) int { return n })},
	}
}

func TestHungCallbacks(t *testing.T) {
	t.Parallel()
	for name, callback := range callbacks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGate(t)
			c, log := serve(t, callback.source(func() { g.pass() }))
			desc := c.desc(t, "faulty.subject")
			wantAgain := func() {
				if err := callback.request(t.Context(), c, desc); !errors.Is(err, pcp.ErrAgain) {
					t.Fatalf("while stuck: %v", err)
				}
			}
			// On a busy machine a request can run out of time before its callback begins.
			pcplab.Eventually(t, func() error {
				if wantAgain(); g.calls.Load() == 0 {
					return errors.New("the callback has not been called")
				}
				return nil
			})
			for range 20 {
				wantAgain()
			}
			c.awaitCodes(t, map[string]pcp.Error{"faulty.pid": 0})
			g.wantCalls(t, 1)
			// If the budget cut the wait short, this is logged after the reply.
			awaitText(t, log.String, "is late", "collector=faulty.subject", "after=")

			g.open()
			pcplab.Eventually(t, func() error { return callback.request(t.Context(), c, desc) })
		})
	}
}

func TestPanickingCallbacks(t *testing.T) {
	t.Parallel()
	for name, callback := range callbacks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var healed atomic.Bool
			c, log := serve(t, callback.source(func() {
				if !healed.Load() {
					panic("out of cheese")
				}
			}))
			desc := c.desc(t, "faulty.subject")
			pcplab.Eventually(t, func() error { // On a busy machine, the deadline can come before the panic.
				err := callback.request(t.Context(), c, desc)
				if errors.Is(err, pcp.ErrAgain) {
					return err
				}
				if !errors.Is(err, pcp.ErrGeneric) {
					t.Errorf("got %v; want a generic error", err)
				}
				return nil
			})
			awaitText(t, log.String, "out of cheese", "callbacks_test.go")
			healed.Store(true)
			pcplab.Eventually(t, func() error { return callback.request(t.Context(), c, desc) })
		})
	}
}

func TestFailingCallbacks(t *testing.T) {
	t.Parallel()
	failures := map[string]struct {
		fail func() error
		want pcp.Error
	}{
		"panic":    {func() error { panic("out of cheese") }, pcp.ErrGeneric},
		"goexit":   {func() error { runtime.Goexit(); return nil }, pcp.ErrGeneric},
		"plain":    {func() error { return errors.New("no backend") }, pcp.ErrGeneric},
		"deadline": {func() error { return context.DeadlineExceeded }, pcp.ErrAgain},
		"timeout":  {func() error { return fmt.Errorf("backend: %w", pcp.ErrTimeout) }, pcp.ErrAgain},
		"notready": {func() error { return pcp.ErrNotReady }, pcp.ErrAgain},
		"ready":    {func() error { return pcp.ErrReady }, pcp.ErrAgain},
		"ipc":      {func() error { return pcp.ErrIPC }, pcp.ErrGeneric},
		"epipe":    {func() error { return syscall.EPIPE }, pcp.ErrGeneric},
		"zero":     {func() error { return pcp.Error(0) }, pcp.ErrGeneric},
		"value":    {func() error { return pcp.ErrValue }, pcp.ErrValue},
	}
	var sources []pmda.Source
	want := map[string]pcp.Error{"faulty.pid": 0}
	for name, f := range failures {
		want["faulty.fetch."+name] = f.want
		sources = append(sources,
			&pmda.Group[int]{
				Collect: func(context.Context) (int, error) { return 0, f.fail() },
				Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "faulty.fetch." + name}, func(n int) int { return n })},
			},
			pmda.Func(pmda.Metric{Name: "faulty.store." + name}, os.Getpid).OnStore(func(context.Context, int) error { return f.fail() }))
	}
	c, log := serve(t, sources...)
	c.awaitCodes(t, want)
	wantText(t, log.String(), "out of cheese", "callbacks_test.go", "no backend", "faulty.fetch.goexit")
	for name, f := range failures {
		if f.want == pcp.ErrGeneric && name != "panic" && name != "goexit" {
			f.want = pcp.ErrBadStore
		}
		pcplab.Eventually(t, func() error {
			if err := callbacks["store"].request(t.Context(), c, c.desc(t, "faulty.store."+name)); !errors.Is(err, f.want) {
				return fmt.Errorf("store with %s: %w; want %w", name, err, f.want)
			}
			return nil
		})
	}
}

// pmlogger lists the instances after each fetch that has a new one, and exits
// if it is refused.
func TestPMLoggerOutlivesAnUnsteadyCollector(t *testing.T) {
	t.Parallel()
	calls := 0
	tree := pcplab.NewTree(t)
	a := newAddress(t, tree, pmda.Unix)
	a.embed(t, tree, newRegistry(t, &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "faulty.row"},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			if calls++; calls%2 == 0 {
				panic("out of cheese")
			}
			rows.Add(fmt.Sprint("row", calls), calls)
			return nil
		},
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "faulty.unsteady"}, func(n int) int { return n })},
	}))
	config := a.config()
	config.Self = true
	daemon := tree.Start(t, config)
	logger := daemon.Record(t, "faulty.unsteady")
	logger.AwaitRecords(t, 8, "faulty.unsteady")
	logger.Await(t, `"row`, "faulty.unsteady")
	wantDrops(t, daemon, 0)
}
