package pmda_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

func TestTypes(t *testing.T) {
	type level uint32
	r := serve(t, registry(t,
		constant("t.int", -5), constant("t.i32", int32(math.MinInt32)), constant("t.u64", uint64(math.MaxUint64)),
		constant("t.f32", float32(1.5)), constant("t.f64", -2.25), constant("t.bool", true), constant("t.level", level(7)),
		constant("t.string", "a\x00b"), constant("t.empty", ""), constant("t.bytes", []byte{0, 1, 255}), constant("t.time", time.Second)))
	r.expect("-5 | -2147483648 | 18446744073709551615 | 1.5 | -2.25 | 1 | 7 | a\uFFFDb |  | 0001ff | 1000000000",
		"t.int", "t.i32", "t.u64", "t.f32", "t.f64", "t.bool", "t.level", "t.string", "t.empty", "t.bytes", "t.time")
	desc := r.desc("t.time")
	equal(t, desc, pcp.Desc{PMID: desc.PMID, Type: pcp.TypeInt64, InDom: pcp.NullInDom, Sem: pcp.Instant, Units: pcp.Nanoseconds})
}

func TestBadDeclarations(t *testing.T) {
	with := func(m pmda.Metric) pmda.Source { return pmda.Func(m, func() int { return 0 }) }
	inDom := func(d *pmda.InDom) pmda.Source {
		rows := table("t.rows", fixed())
		rows.InDom = d
		return rows
	}
	for want, bad := range map[string]pmda.Source{
		`"t.taken": conflict: the name t.taken is registered`:  constant("t.taken", 0),
		`"t.taken.below": conflict: nothing can lie below`:     constant("t.taken.below", 0),
		`"t.sub": conflict: t.sub cannot be a metric`:          constant("t.sub", 0),
		`"t.9lives": illegal name`:                             constant("t.9lives", 0),
		`"t..x": illegal name`:                                 constant("t..x", 0),
		`"t.a-b": illegal name`:                                constant("t.a-b", 0),
		`"": the name is empty`:                                constant("", 0),
		`the limit is 1024`:                                    constant(strings.Repeat("x", 1025), 0),
		`"t.a": conflict: the name t.taken`:                    with(pmda.Metric{Name: "t.a", Aliases: []string{"t.taken"}}),
		`"t.a": id 4096.0 is out of range`:                     with(pmda.Metric{Name: "t.a", ID: pmda.FixedID(4096, 0)}),
		`"t.a": id 0.-1 is out of range`:                       with(pmda.Metric{Name: "t.a", ID: pmda.FixedID(0, -1)}),
		`"t.a": conflict: id 0.0 belongs to t.taken`:           with(pmda.Metric{Name: "t.a", ID: pmda.FixedID(0, 0)}),
		`"t.a": unknown semantics 2`:                           with(pmda.Metric{Name: "t.a", Sem: 2}),
		`"t.a": label name "a b"`:                              with(pmda.Metric{Name: "t.a", Labels: pcp.Labels{pcp.NewLabel("a b", 1)}}),
		`"t.a": a counter must be a number`:                    pmda.Func(pmda.Metric{Name: "t.a", Sem: pcp.Counter}, func() string { return "" }),
		`"t.a": it has no function`:                            pmda.Func[int](pmda.Metric{Name: "t.a"}, nil),
		`"t.a": its Group has no Collect`:                      group("t.a", nil),
		`"t.rows": its Table has no InDom`:                     inDom(nil),
		`"t.rows": its instance domain has no name`:            inDom(&pmda.InDom{}),
		`"t.rows": instance domain "d": serial -1`:             inDom(&pmda.InDom{Name: "d", Serial: pmda.FixedSerial(-1)}),
		`"t.rows": conflict: another InDom is called "t.sub.x`: inDom(&pmda.InDom{Name: "t.sub.x"}),
		`tree "t.tree" has no Refresh`:                         &pmda.Tree{Prefix: "t.tree"},
		`"t.a": it has CheckStore but no OnStore`:              constant("t.a", 0).CheckStore(func(context.Context, int) error { return nil }),
		`"t.a": alias "b c": illegal name`:                     with(pmda.Metric{Name: "t.a", Aliases: []string{"b c"}}),
		`domain "d" has no columns`:                            &pmda.Table[int]{InDom: &pmda.InDom{Name: "d"}},
		`a Group has no columns`:                               &pmda.Group[int]{},
		`a column is nil`:                                      &pmda.Group[int]{Columns: []pmda.Column[int]{nil}},
		`a source is nil`:                                      (*pmda.Table[int])(nil),
	} {
		reg := registry(t, with(pmda.Metric{Name: "t.taken", ID: pmda.FixedID(0, 0)}), table("t.sub.x", fixed("a")))
		r := serve(t, reg)
		innocent := table("t.innocent", fixed("b"))
		if err := reg.Register(innocent, bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
		names, err := r.Traverse(t.Context(), "t")
		must(t, err)
		equal(t, fmt.Sprint(names), "[t.taken t.sub.x]")
		must(t, reg.Register(innocent))
		r.expect("0 | 0=a | 0=b", "t.taken", "t.sub.x", "t.innocent")
	}
}

func TestRegisteringTwiceLeavesTheFirst(t *testing.T) {
	rows := table("t.rows", fixed("a"))
	reg := registry(t, rows)
	r := serve(t, reg)
	isError(t, reg.Register(rows), pmda.ErrConflict)
	r.expect("0=a", "t.rows")
	reg.Unregister(rows, nil)
	r.expect("", "t.rows")
	r.expectNames("t")
}

func TestNameRequests(t *testing.T) {
	ctx := t.Context()
	r := serve(t, registry(t, constant("t.z", 1), constant("t.sub.b", 2), constant("t.sub.a", 3),
		pmda.Func(pmda.Metric{Name: "t.subtle", Aliases: []string{"other.name"}}, func() int { return 4 })))
	children, subtree, err := r.Children(ctx, "t")
	equal(t, fmt.Sprint(children, subtree, err), "[z sub subtle] [false true false] <nil>")
	children, _, err = r.Children(ctx, "t.z")
	equal(t, fmt.Sprint(children, err), "[] <nil>")
	_, _, err = r.Children(ctx, "t.none")
	isError(t, err, pcp.ErrName)
	for name, want := range map[string]string{"t.sub": "[t.sub.b t.sub.a]", "t.z": "[t.z]", "other": "[other.name]", "empty": "[]"} {
		names, err := r.Traverse(ctx, name)
		must(t, err)
		equal(t, fmt.Sprint(names), want)
	}
	_, err = r.Lookup(ctx, "t.sub")
	isError(t, err, pcp.ErrNonLeaf)
	names, err := r.Names(ctx, r.desc("other.name").PMID)
	equal(t, fmt.Sprint(names, err), "[t.subtle other.name] <nil>")

	id := r.desc("t.z").PMID
	_, err = r.Desc(ctx, pcp.NewPMID(domain+1, id.Cluster(), id.Item()))
	isError(t, err, pcp.ErrPMID)
	r.expectLog("pass it with -d")
}

func TestHelp(t *testing.T) {
	r := serve(t, registry(t, constant("t.none", 0),
		pmda.Func(pmda.Metric{Name: "t.x", Help: "\r\n one line \r\n\r\n  more\nand more\n"}, func() int { return 0 })))
	for name, want := range map[string]string{"t.x": "one line|  more\nand more", "t.none": "|"} {
		oneLine, long, err := r.Help(t.Context(), pcp.Subject{Level: pcp.LevelMetric, PMID: r.desc(name).PMID})
		must(t, err)
		equal(t, oneLine+"|"+long, want)
	}
}

// Whatever is added and removed, the names are those of a simple model, and a
// name never changes its id or shares it.
func TestRandomChanges(t *testing.T) {
	random, reg := rand.New(rand.NewPCG(1, 2)), new(pmda.Registry)
	r := serve(t, reg)
	live, ids := map[string]pmda.Source{}, map[string]pcp.PMID{}
	for range 400 {
		name := "t"
		for range 1 + random.IntN(3) {
			name += "." + string(rune('a'+random.IntN(3)))
		}
		if old := live[name]; old != nil {
			reg.Unregister(old)
			delete(live, name)
			continue
		}
		clash := false
		for other := range live {
			clash = clash || strings.HasPrefix(name, other+".") || strings.HasPrefix(other, name+".")
		}
		source := constant(name, name)
		if clash {
			isError(t, reg.Register(source), pmda.ErrConflict)
			continue
		}
		must(t, reg.Register(source))
		live[name] = source
		r.expect(name, name)
		equal(t, r.Changes(), pdu.NamesChanged)
		if id, seen := ids[name]; seen {
			equal(t, r.desc(name).PMID, id)
		}
		ids[name] = r.desc(name).PMID
		names, err := r.Traverse(t.Context(), "t")
		must(t, err)
		if len(names) != len(live) || slices.ContainsFunc(names, func(n string) bool { return live[n] == nil }) {
			t.Fatalf("the names are %v, want those of %v", names, live)
		}
	}
}

func TestChangesFromManyGoroutines(t *testing.T) {
	reg := registry(t, constant("t.steady", 1))
	r := serve(t, reg)
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			for i := range 200 {
				s := table(fmt.Sprintf("t.w%d.m%d", w, i%5), fixed("a", "b"))
				if err := reg.Register(s); err != nil {
					t.Error(err)
				}
				reg.Unregister(s)
			}
		})
	}
	for range 100 {
		metrics, err := r.Metrics(t.Context(), "t")
		must(t, err)
		for _, m := range metrics {
			if m.Err == nil {
				_, err := r.Fetch(t.Context(), m.Desc.PMID)
				must(t, err)
			}
		}
		r.expect("1", "t.steady")
	}
	writers.Wait()
}

func TestStartingServesTheLastCatalogue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, ctx := t.TempDir(), t.Context()
		first := serveInMemory(t, registry(t, table("t.late", fixed("a")), constant("t.dropped", 1)), stateIn(dir))
		before := first.desc("t.late")
		first.stop()

		reg := new(pmda.Registry)
		done := reg.Starting()
		r := serveInMemory(t, reg, stateIn(dir), timeout(time.Second))
		equal(t, r.desc("t.late"), before)
		r.expect("PM_ERR_AGAIN | PM_ERR_AGAIN", "t.late", "t.dropped")
		names, err := r.Traverse(ctx, "t")
		equal(t, fmt.Sprint(names, err), "[t.dropped t.late] <nil>")
		_, err = r.Lookup(ctx, "t.unheard")
		isError(t, err, pcp.ErrAgain)

		must(t, reg.Register(table("t.late", fixed("a"))))
		r.expect("PM_ERR_AGAIN", "t.late")
		done()
		r.await("0=a", "t.late")
		equal(t, r.Changes(), pdu.NamesChanged|pdu.LabelsChanged)
		equal(t, r.desc("t.late"), before)
		r.expect("", "t.dropped")
		r.expectNames("t", "t.late")
	})
}

func TestRegistryOutsideAnAgent(t *testing.T) {
	_, err := new(pmda.Registry).Desc(context.Background(), 0)
	if err == nil || !strings.Contains(err.Error(), "must embed") {
		t.Errorf("got %v", err)
	}
}
