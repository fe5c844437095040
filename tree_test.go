package pmda_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// counting is a tree with one metric, the number of its refreshes.
func counting(prefix string, fail func() error) *pmda.Tree {
	var refreshes atomic.Int32
	return &pmda.Tree{Prefix: prefix, Refresh: func(_ context.Context, reg *pmda.Registry) error {
		if err := fail(); err != nil || refreshes.Add(1) > 1 {
			return err
		}
		return reg.Register(funcOf(prefix+".5m", refreshes.Load))
	}}
}

func never() error { return nil }

func TestTreesRefreshOncePerFetch(t *testing.T) {
	var broken atomic.Bool
	var once sync.Once
	r := serve(t, registry(t, &pmda.Tree{Prefix: "t", Refresh: func(_ context.Context, reg *pmda.Registry) (err error) {
		once.Do(func() {
			err = reg.Register(counting("t.a", never), counting("t.b", func() error {
				if broken.Load() {
					return pcp.ErrValue
				}
				return nil
			}))
		})
		return err
	}}))
	names, err := r.Traverse(t.Context(), "t")
	must(t, err)
	equal(t, len(names), 2)
	r.expect("2 | 2", "t.a.5m", "t.a.5m")
	r.expect("3 | 2", "t.a.5m", "t.b.5m")
	broken.Store(true)
	r.expect("4 | PM_ERR_VALUE", "t.a.5m", "t.b.5m")
}

func TestTreesRunSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var arrived sync.WaitGroup
		reg := new(pmda.Registry)
		for i := range 50 {
			arrived.Add(1)
			arrive := sync.OnceFunc(arrived.Done)
			must(t, reg.Register(counting(fmt.Sprint("t.s", i), func() error { arrive(); arrived.Wait(); return nil })))
		}
		names, err := serveInMemory(t, reg, timeout(10*time.Second)).Traverse(t.Context(), "t")
		must(t, err)
		equal(t, len(names), 50)
	})
}

func TestFailingTreeKeepsItsLastMetricsDescribed(t *testing.T) {
	dir := t.TempDir()
	first := serve(t, registry(t, counting("t.a", never)), stateIn(dir))
	before := first.desc("t.a.5m")
	first.stop()

	var up atomic.Bool
	r := serve(t, registry(t, &pmda.Tree{Prefix: "t.a", Refresh: func(context.Context, *pmda.Registry) error {
		if up.Load() {
			return nil
		}
		return pcp.ErrValue
	}}), stateIn(dir))
	r.expect("PM_ERR_AGAIN", "t.a.5m")
	up.Store(true)
	r.expect("", "t.a.5m")
	equal(t, r.desc("t.a.5m"), before)
	names, err := r.Traverse(t.Context(), "t")
	equal(t, fmt.Sprint(names, err), "[] <nil>")
}

func TestMetricsThatLeaveATreeStayDescribed(t *testing.T) {
	dir, source := t.TempDir(), constant("t.a.x", 1.5)
	tree := &pmda.Tree{
		Prefix:  "t.a",
		Refresh: func(context.Context, *pmda.Registry) error { return nil },
		Close:   func(reg *pmda.Registry) { reg.Unregister(source) },
	}
	reg := registry(t, tree, source)
	r := serve(t, reg, stateIn(dir))
	before := r.desc("t.a.x")
	reg.Unregister(source)
	for range 3 {
		r.expect("", "t.a.x")
		equal(t, r.desc("t.a.x"), before)
		names, err := r.Traverse(t.Context(), "t")
		equal(t, fmt.Sprint(names, err), "[] <nil>")
		r.stop()
		reg = registry(t, tree)
		r = serve(t, reg, stateIn(dir))
	}
	must(t, reg.Register(source))
	r.expect("1.5", "t.a.x")
	reg.Unregister(tree)
	r.expect("", "t.a.x")
	r.expectNames("t")
}

func TestTreeHoldsUpNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The slow tree ends only after the others' work has been done.
		others := make(chan bool, 2)
		r := serveInMemory(t, registry(t,
			&pmda.Tree{Prefix: "t.slow", Refresh: func(context.Context, *pmda.Registry) error { <-others; <-others; return nil }},
			constant("t.slow.x", 1),
			&pmda.Tree{Prefix: "t.outer", Refresh: func(context.Context, *pmda.Registry) error { return nil }},
			&pmda.Tree{Prefix: "t.outer.inner", Refresh: func(context.Context, *pmda.Registry) error { others <- true; return nil }},
			constant("t.outer.inner.x", 2),
			funcOf("t.plain", func() int { others <- true; return 3 })), timeout(10*time.Second))
		for range 2 {
			r.expect("1 | 2 | 3", "t.slow.x", "t.outer.inner.x", "t.plain")
		}
	})
}

func TestClientNeverWaitsForTreesInTurn(t *testing.T) {
	const sources, scrape = 24, 700 * time.Millisecond
	for name, work := range map[string]func(r *rig, prefix string){
		"walks": func(r *rig, prefix string) { r.expectNames(prefix, prefix+".x") },
		"listings": func(r *rig, prefix string) {
			instances, err := r.Instances(r.Context(), r.desc(prefix+".x").InDom)
			equal(r, fmt.Sprint(instances, err), "[{0 a}] <nil>")
		},
		"absent names": func(r *rig, prefix string) {
			_, err := r.Lookup(r.Context(), prefix+".absent")
			isError(r, err, pcp.ErrName)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reg := new(pmda.Registry)
				for i := range sources {
					slow := func(context.Context, *pmda.Registry) error { time.Sleep(scrape); return nil }
					must(t, reg.Register(&pmda.Tree{Prefix: fmt.Sprint("t.s", i), Refresh: slow}, table(fmt.Sprint("t.s", i, ".x"), fixed("a"))))
				}
				r := serveInMemory(t, reg, timeout(2*time.Second))
				for range 2 {
					began := time.Now()
					for i := range sources {
						work(r, fmt.Sprint("t.s", i))
					}
					equal(t, time.Since(began), 2*scrape)
					time.Sleep(time.Minute)
				}
			})
		})
	}
}

func TestNameBelowAFailingTreeIsNotCalledAbsent(t *testing.T) {
	r := serve(t, registry(t, counting("t.up", never), counting("t.down", func() error { return pcp.ErrValue })))
	_, err := r.Lookup(t.Context(), "t.down.x")
	isError(t, err, pcp.ErrAgain)
	_, err = r.Lookup(t.Context(), "t.up.x")
	isError(t, err, pcp.ErrName)
	r.expectNames("t", "t.up.5m")
}

func TestWalkSaysSoIfATreeWasNeverAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := &pmda.Tree{Prefix: "t", Refresh: func(context.Context, *pmda.Registry) error { time.Sleep(time.Hour); return nil }}
		r := serveInMemory(t, registry(t, hung, counting("t.inner", never)), timeout(2*time.Second))
		_, err := r.Traverse(t.Context(), "t")
		isError(t, err, pcp.ErrAgain)
		r.as(r.peer.NewClient(nil)).expectNames("t", "t.inner.5m")
		time.Sleep(time.Hour)
	})
}
