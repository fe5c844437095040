package pmda_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func TestRemovedNamesStayDescribed(t *testing.T) {
	aliased := func(name string, aliases ...string) pmda.Source {
		return pmda.Func(pmda.Metric{Name: name, Aliases: aliases}, func() int { return 1 })
	}
	dir, names := t.TempDir(), []string{"t.rows", "t.gone", "t.gone_alias", "t.kept_alias", "t.leaf", "t.dir.x"}
	first := serve(t, registry(t, table("t.rows", fixed("a")), aliased("t.gone", "t.gone_alias"),
		aliased("t.kept", "t.kept_alias"), constant("t.leaf", 1), constant("t.dir.x", 1)), stateIn(dir))
	var before []pcp.Desc
	for _, name := range names {
		before = append(before, first.desc(name))
	}
	first.stop()

	for range 2 {
		// A metric has become a subtree, and a subtree a metric.
		r := serve(t, registry(t, aliased("t.kept"), constant("t.leaf.x", 2), constant("t.dir", 3)), stateIn(dir))
		for i, name := range names {
			equal(t, r.desc(name), before[i])
		}
		r.expect(" |  |  | 1 |  | ", names...)
		r.expectNames("t", "t.kept", "t.leaf.x", "t.dir")
		r.expectNames("t.leaf", "t.leaf.x")
		instances, err := r.Instances(t.Context(), before[0].InDom)
		equal(t, fmt.Sprint(instances, err), "[] <nil>")
		r.stop()
	}
}

func TestLastDesc(t *testing.T) {
	dir, source, unknown := t.TempDir(), table("t.rows", fixed("a")), fmt.Sprint(pcp.Desc{}, false)
	reg := registry(t, source)
	equal(t, fmt.Sprint(reg.LastDesc("t.rows")), unknown)
	r := serve(t, reg, stateIn(dir))
	want := fmt.Sprint(r.desc("t.rows"), true)
	equal(t, fmt.Sprint(reg.LastDesc("t.rows")), want)
	reg.Unregister(source)
	equal(t, fmt.Sprint(reg.LastDesc("t.rows")), want)
	r.stop()

	next := registry(t, constant("t.other", 1))
	serve(t, next, stateIn(dir)).expect("1", "t.other")
	equal(t, fmt.Sprint(next.LastDesc("t.rows")), want)
	equal(t, fmt.Sprint(next.LastDesc("t.never")), unknown)
}

// generations returns a table whose one row is new in each collection.
func generations(add func(rows *pmda.Rows[int], n int)) *pmda.Table[int] {
	n := 0
	return &pmda.Table[int]{
		InDom:   &pmda.InDom{Name: "t.x"},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error { n++; add(rows, n); return nil },
		Labels:  func(n int) pcp.Labels { return pcp.Labels{pcp.NewLabel("n", n)} },
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "t.x"}, itself[int])},
	}
}

func TestFetchedInstancesKeepTheirNamesAndLabels(t *testing.T) {
	adds := map[string]func(*pmda.Rows[int], int){
		"Add":      func(rows *pmda.Rows[int], n int) { rows.Add(fmt.Sprint("g", n), n) },
		"AddKeyed": func(rows *pmda.Rows[int], n int) { rows.AddKeyed("", fmt.Sprint("g", n), n) },
		"AddID":    func(rows *pmda.Rows[int], n int) { rows.AddID(int32(n), fmt.Sprint("g", n), n) },
	}
	between := map[string]func(*rig, *pmda.Registry, pmda.Source){
		"nothing":         func(*rig, *pmda.Registry, pmda.Source) {},
		"another's fetch": func(r *rig, _ *pmda.Registry, _ pmda.Source) { r.as(r.peer.NewClient(nil)).fetch("t.x") },
		"a long wait":     func(*rig, *pmda.Registry, pmda.Source) { time.Sleep(30 * time.Second) },
		"removal":         func(_ *rig, reg *pmda.Registry, s pmda.Source) { reg.Unregister(s) },
	}
	for addName, add := range adds {
		for name, intervene := range between {
			t.Run(addName+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					source := generations(add)
					reg := registry(t, source)
					r := serveInMemory(t, reg)
					desc := r.desc("t.x")
					samples, err := r.Samples(t.Context(), desc)
					must(t, err)
					intervene(r, reg, source)
					r.expectInstance(desc.InDom, pcp.Instance{ID: samples[0].Instance, Name: "g1"}, `{"n":1}`)
				})
			})
		}
	}
}

// expectInstance asks what pmlogger asks after a fetch, in the same order.
func (r *rig) expectInstance(inDom pcp.InDomID, want pcp.Instance, wantLabels string) {
	r.Helper()
	expectLabels := func() {
		labels, err := r.InstanceLabels(r.Context(), inDom)
		must(r, err)
		equal(r, labels[want.ID].String(), wantLabels)
	}
	expectLabels()
	instances, err := r.Instances(r.Context(), inDom)
	must(r, err)
	names := map[int32]string{}
	for _, instance := range instances {
		names[instance.ID] = instance.Name
	}
	equal(r, names[want.ID], want.Name)
	expectLabels()
	name, err := r.InstanceName(r.Context(), inDom, want.ID)
	equal(r, fmt.Sprint(name, err), want.Name+"<nil>")
}

func TestFetchedInstanceWhoseNameHasMovedToAnotherID(t *testing.T) {
	r := serve(t, registry(t, generations(func(rows *pmda.Rows[int], n int) { rows.AddID(int32(n), "daemon", n) })))
	r.expect("1=1", "t.x")
	r.as(r.peer.NewClient(nil)).expect("2=2", "t.x")
	instances, err := r.Instances(t.Context(), r.desc("t.x").InDom)
	must(t, err)
	equal(t, instances[0], pcp.Instance{ID: 1, Name: "~1 daemon"})
}
