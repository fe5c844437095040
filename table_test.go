package pmda_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

func numbers(count func() int) *pmda.Table[int] {
	var names []string
	return &pmda.Table[int]{
		InDom: &pmda.InDom{Name: "t.numbers"},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			for i := range count() {
				if i == len(names) {
					names = append(names, "n"+strconv.Itoa(i))
				}
				rows.Add(names[i], i)
			}
			return nil
		},
		Columns: []pmda.Column[int]{
			pmda.Col(pmda.Metric{Name: "t.wide"}, func(n int) uint64 { return uint64(n) << 33 }),
			pmda.Col(pmda.Metric{Name: "t.narrow"}, func(n int) int32 { return int32(-n) }),
			pmda.Col(pmda.Metric{Name: "t.odd"}, func(n int) float64 { return float64(n) / 2 }).When(func(n int) bool { return n%2 == 1 }),
			pmda.Col(pmda.Metric{Name: "t.text"}, func(n int) string { return "abcdefgh"[:n%9] }),
		},
	}
}

// Any mix of sizes, columns and profiles must leave nothing of the last fetch
// in the buffers that the next one reuses.
func TestRandomFetches(t *testing.T) {
	var count atomic.Int32
	r := serve(t, registry(t, numbers(func() int { return int(count.Load()) })))
	model := map[string]func(n int) string{
		"t.wide":   func(n int) string { return fmt.Sprint(uint64(n) << 33) },
		"t.narrow": func(n int) string { return fmt.Sprint(-n) },
		"t.odd":    func(n int) string { return fmt.Sprint(float64(n) / 2) },
		"t.text":   func(n int) string { return "abcdefgh"[:n%9] },
	}
	columns, inDom := []string{"t.wide", "t.narrow", "t.odd", "t.text"}, r.desc("t.wide").InDom
	random := rand.New(rand.NewPCG(3, 4))
	for range 150 {
		count.Store(random.Int32N(1 << random.IntN(11)))
		profile := pdu.InDomProfile{InDom: inDom, Exclude: random.IntN(3) == 0}
		for range random.IntN(20) {
			profile.Except = append(profile.Except, random.Int32N(1<<random.IntN(11)))
		}
		r.SetProfile(profile)
		var names, want []string
		for range 1 + random.IntN(5) {
			name := columns[random.IntN(len(columns))]
			var values []string
			for n := range count.Load() {
				if slices.Contains(profile.Except, n) == profile.Exclude && (name != "t.odd" || n%2 == 1) {
					values = append(values, fmt.Sprintf("%d=%s", n, model[name](int(n))))
				}
			}
			names, want = append(names, name), append(want, strings.Join(values, " "))
		}
		r.expect(strings.Join(want, " | "), names...)
	}
}

func TestOnlyWantedValuesAreRead(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	note := func(s string) string {
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, s)
		return s
	}
	r := serve(t, registry(t, &pmda.Table[string]{
		InDom: &pmda.InDom{Name: "d"},
		Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
			note(fmt.Sprint(rows.Fetching(), rows.Wants("a"), rows.Wants("b")))
			rows.Add("a", "a")
			rows.Add("b", "b")
			return nil
		},
		Columns: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "t.x"}, note), pmda.Col(pmda.Metric{Name: "t.y"}, note)},
	}))
	inDom := r.desc("t.x").InDom
	id, err := r.InstanceID(t.Context(), inDom, "b")
	must(t, err)
	r.SetProfile(pmcd.Only(inDom, id))
	r.expect("1=b | 1=b", "t.x", "t.x")
	mu.Lock()
	defer mu.Unlock()
	equal(t, strings.Join(calls, ", "), "false false false, true false true, b")
}

func TestInstancesComeAndGo(t *testing.T) {
	var rows atomic.Pointer[[]string]
	rows.Store(&[]string{"eu east", "eu west", "eu east"})
	r, ctx := serve(t, registry(t, table("t.x", func() []string { return *rows.Load() }))), t.Context()
	inDom := r.desc("t.x").InDom
	r.expect("0=eu east 1=eu west", "t.x")
	r.expectLog("row left out", "eu east")
	for query, want := range map[string]int32{"eu": 0, "eu east": 0, "eu west": 1} {
		id, err := r.InstanceID(ctx, inDom, query)
		must(t, err)
		equal(t, id, want)
	}

	rows.Store(&[]string{"new", "eu west"})
	r.expect("2=new 1=eu west", "t.x")
	name, err := r.InstanceName(ctx, inDom, 0)
	equal(t, fmt.Sprint(name, err), "eu east<nil>")
	_, err = r.InstanceID(ctx, inDom, "eu east")
	isError(t, err, pcp.ErrInstance)
	_, err = r.Instances(ctx, inDom+1)
	isError(t, err, pcp.ErrInDom)
}

func TestTablesShareInstances(t *testing.T) {
	left, right := table("t.left", fixed("a", "b")), table("t.right", fixed("c", "b"))
	right.InDom = left.InDom
	left.Labels = func(string) pcp.Labels { return pcp.Labels{pcp.NewLabel("side", "left")} }
	right.Labels = func(s string) pcp.Labels { return pcp.Labels{pcp.NewLabel("side", "right"), pcp.NewLabel("is", s)} }
	r := serve(t, registry(t, left, right))
	r.expect("0=a 1=b | 2=c 1=b", "t.left", "t.right")
	labels, err := r.InstanceLabels(t.Context(), r.desc("t.left").InDom)
	must(t, err)
	equal(t, fmt.Sprint(labels), `map[0:{"side":"left"} 1:{"is":"b","side":"left"} 2:{"is":"c","side":"right"}]`)
}

func TestOversizedValueFailsAlone(t *testing.T) {
	r := serve(t, registry(t, constant("t.big", strings.Repeat("x", pdu.MaxPayload)), constant("t.small", 1)))
	r.expect("PM_ERR_TOOBIG | 1", "t.big", "t.small")
	r.expectLog("metric=t.big")
}

func TestMap(t *testing.T) {
	var hits pmda.Map[atomic.Uint64]
	r := serve(t, registry(t, hits.Table(&pmda.InDom{Name: "d"}, pmda.Col(pmda.Metric{Name: "t.hits"}, (*atomic.Uint64).Load))))
	hits.Get("kept")
	var workers sync.WaitGroup
	for w := range 4 {
		workers.Go(func() {
			for range 500 {
				hits.Get("kept").Add(1)
				hits.Get(strconv.Itoa(w)).Add(1)
				hits.Delete(strconv.Itoa(w))
			}
		})
	}
	for range 20 {
		r.fetch("t.hits")
	}
	workers.Wait()
	r.expect("0=2000", "t.hits")
}

func BenchmarkMapUpdate(b *testing.B) {
	var hits pmda.Map[atomic.Uint64]
	b.Run("atomic add", func(b *testing.B) {
		var n atomic.Uint64
		for b.Loop() {
			n.Add(1)
		}
	})
	b.Run("kept row", func(b *testing.B) {
		row := hits.Get("/search")
		for b.Loop() {
			row.Add(1)
		}
	})
	b.Run("by name", func(b *testing.B) {
		for b.Loop() {
			hits.Get("/search").Add(1)
		}
	})
}

// pmlogger lists the instances after a fetch that has new ones, and exits if it cannot.
func TestListingNamesWhatWasFetched(t *testing.T) {
	calls := 0
	r := serve(t, registry(t, table("t.x", func() []string {
		if calls++; calls == 3 {
			panic("passing fault")
		}
		return []string{fmt.Sprint("call", calls)}
	})))
	r.expect("0=call1", "t.x")
	for _, want := range []string{"[{0 call1}]", "[{1 call2}]", "[{1 call2}]", "[{2 call4}]"} {
		instances, err := r.Instances(t.Context(), r.desc("t.x").InDom)
		must(t, err)
		equal(t, fmt.Sprint(instances), want)
	}
}

func TestRepeatedFetchSeesChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := constant("t.x", "old")
		reg := registry(t, old, table("t.rows", fixed("a", "b")))
		r := serveInMemory(t, reg, timeout(4*time.Second))
		r.expect("old | 0=a 1=b", "t.x", "t.rows")
		reg.Unregister(old)
		must(t, reg.Register(constant("t.x", "new")))
		r.expect("new | 0=a 1=b", "t.x", "t.rows")
		r.SetProfile(pmcd.Only(r.desc("t.rows").InDom, 1))
		r.expect("new | 1=b", "t.x", "t.rows")
		done := reg.Starting()
		r.expect("PM_ERR_AGAIN | PM_ERR_AGAIN", "t.x", "t.rows")
		done()
		r.expect("new | 1=b", "t.x", "t.rows")
	})
}
