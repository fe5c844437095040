package pmda_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

func TestNoRefreshStartsAfterItsTreeIsClosed(t *testing.T) {
	// Both connections ask for a refresh. The second waits for the first, which unregisters the tree.
	var closed, late atomic.Bool
	tree := &pmda.Tree{Prefix: "t", Close: func(*pmda.Registry) { closed.Store(true) }}
	tree.Refresh = func(ctx context.Context, reg *pmda.Registry) error {
		if closed.Load() {
			late.Store(true)
			return nil
		}
		time.Sleep(100 * time.Millisecond) // A goroutine that waits for a mutex stops synctest's clock.
		reg.Unregister(tree)
		isError(t, ctx.Err(), context.Canceled)
		return nil
	}
	r := serve(t, registry(t, tree))
	other, done := r.as(r.connect().NewClient(nil)), make(chan struct{})
	go func() {
		defer close(done)
		other.expectNames("t")
	}()
	r.expectNames("t")
	<-done
	equal(t, late.Load(), false)
}

func TestNothingIsWrittenAfterServeReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		reg := registry(t, constant("t.x", 1))
		r := serveInMemory(t, reg, stateIn(dir))
		r.expect("1", "t.x")
		must(t, os.RemoveAll(dir)) // Saves fail from here on, and are to be tried again.
		must(t, reg.Register(constant("t.y", 2)))
		time.Sleep(2 * time.Second)
		r.stop()

		must(t, os.Mkdir(dir, 0o755))
		must(t, reg.Register(constant("t.z", 3)))
		time.Sleep(time.Hour)
		files, _ := filepath.Glob(dir + "/*")
		equal(t, len(files), 0)
	})
}

func TestNoCallbackStartsAfterServeReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		r := serveInMemory(t, registry(t,
			funcOf("t.slow", func() int { time.Sleep(time.Hour); return 1 }),
			funcOf("t.next", func() int32 { return calls.Add(1) })))
		r.wire().send(0, &pdu.Fetch{PMIDs: []pcp.PMID{r.desc("t.slow").PMID, r.desc("t.next").PMID}})
		synctest.Wait()
		began := time.Now()
		r.stop()
		equal(t, time.Since(began), 0)
		time.Sleep(2 * time.Hour)
		equal(t, calls.Load(), 0)
	})
}

func TestSourceAcrossATreesEdgeIsCollectedOnce(t *testing.T) {
	var calls atomic.Int32
	both := group("t.outside", func(context.Context) (int, error) { return int(calls.Add(1)), nil })
	both.Columns = append(both.Columns, pmda.Col(pmda.Metric{Name: "t.tree.inside"}, itself[int]))
	r := serve(t, registry(t, counting("t.tree", never), both, constant("t.plain", 0)))
	r.expect("1 | 1 | 0", "t.outside", "t.tree.inside", "t.plain")
	r.expect("2 | 2", "t.tree.inside", "t.outside")
}

func TestSourceInTwoRegistriesNeverOverlaps(t *testing.T) {
	var running, overlaps atomic.Int32
	shared := funcOf("t.x", func() int {
		if running.Add(1) > 1 {
			overlaps.Add(1)
		}
		defer running.Add(-1)
		time.Sleep(time.Millisecond)
		return 1
	})
	done := make(chan struct{})
	for range 2 {
		r := serve(t, registry(t, shared))
		go func() {
			defer func() { done <- struct{}{} }()
			for range 50 {
				r.expect("1", "t.x")
			}
		}()
	}
	<-done
	<-done
	equal(t, overlaps.Load(), 0)
}

func TestCopyOfARegisteredSourceIsAnother(t *testing.T) {
	first := table("t.first", fixed("a"))
	reg := registry(t, first)
	second := *first
	second.Columns = []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "t.second"}, itself[string])}
	must(t, reg.Register(&second))
	reg.Unregister(first)
	serve(t, reg).expectNames("t", "t.second")
}

// A registryUser is a log handler that calls the registry.
type registryUser struct {
	slog.Handler
	reg   *pmda.Registry
	calls *atomic.Int32
}

func (h registryUser) WithAttrs([]slog.Attr) slog.Handler { return h }

func (h registryUser) Handle(context.Context, slog.Record) error {
	h.reg.Logger()
	h.calls.Add(1)
	return h.reg.SetAgentLabels(nil)
}

func TestLogHandlerMayUseTheRegistry(t *testing.T) {
	dir, reg := t.TempDir(), registry(t, constant("t.x", 1))
	must(t, os.WriteFile(filepath.Join(dir, "400.catalog"), []byte("damaged\n"), 0o644))
	handler := registryUser{slog.NewTextHandler(nil, nil), reg, new(atomic.Int32)}
	r := serve(t, reg, stateIn(dir), func(a *pmda.Agent) { a.Logger = slog.New(handler) })
	r.expect("1", "t.x")
	equal(t, handler.calls.Load(), 1)
	_, err := r.Desc(t.Context(), pcp.NewPMID(domain+1, 0, 0))
	isError(t, err, pcp.ErrPMID)
	equal(t, handler.calls.Load(), 2)
}
