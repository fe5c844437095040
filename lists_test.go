package pmda_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// plainRegistry answers through the methods of Handler, which build Go values.
type plainRegistry struct{ *pmda.Registry }

// A churning is an instance domain whose tables a test changes between requests.
type churning struct {
	mu     sync.Mutex
	rows   [2][]int
	broken [2]bool
}

func (c *churning) change(rng *rand.Rand) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := rng.IntN(2)
	if c.broken[i] = rng.IntN(5) == 0; rng.IntN(3) > 0 {
		c.rows[i] = rng.Perm(9)[:rng.IntN(9)]
	}
}

func (c *churning) tables(numbered bool, add func(*pmda.Rows[int], int)) (tables [2]pmda.Source) {
	inDom := &pmda.InDom{Name: "t", Numbered: numbered}
	for i := range tables {
		tables[i] = &pmda.Table[int]{
			InDom:   inDom,
			Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: "t.m" + strconv.Itoa(i)}, itself[int])},
			Labels: func(n int) pcp.Labels {
				return pcp.Labels{pcp.NewLabel("z", n), pcp.NewLabel("table", i), pcp.NewLabel("of"+strconv.Itoa(i), `"`), pcp.NewLabel("z", "twice")}[:n%5]
			},
			Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
				c.mu.Lock()
				defer c.mu.Unlock()
				for _, n := range c.rows[i] {
					add(rows, n)
				}
				if c.broken[i] {
					return pcp.ErrAgain
				}
				return nil
			},
		}
	}
	return tables
}

func TestEncodedListsEqualThePlainOnes(t *testing.T) {
	name := func(n int) string { return fmt.Sprint("word", n%4, " ", n) }
	ways := []func(*pmda.Rows[int], int){
		func(rows *pmda.Rows[int], n int) { rows.Add(name(n), n) },
		func(rows *pmda.Rows[int], n int) { rows.AddKeyed("", name(n), n) },
		func(rows *pmda.Rows[int], n int) { rows.AddID(int32(n%6), name(n), n) },
	}
	for seed := range 6 {
		synctest.Test(t, func(t *testing.T) { // The two agents must agree on how old a fetch is.
			replies := func(handler func(*pmda.Registry) pmda.Handler) (all []string) {
				rng, domain := rand.New(rand.NewPCG(uint64(seed), 0)), new(churning)
				tables := domain.tables(seed%2 == 1, ways[seed%3])
				reg := registry(t, tables[0])
				r := serveInMemory(t, handler(reg))
				desc, w := r.desc("t.m0"), r.wire()
				requests := []pdu.Message{
					&pdu.InstanceRequest{Query: pcp.InstanceQuery{InDom: desc.InDom, ID: pcp.NoInstance}},
					&pdu.LabelRequest{Ident: uint32(desc.InDom), Level: pcp.LevelInstances},
					&pdu.Fetch{PMIDs: []pcp.PMID{desc.PMID}},
				}
				registered := [2]bool{true, false}
				for range 600 {
					switch i := rng.IntN(2); rng.IntN(12) {
					case 0:
						if registered[i] = !registered[i]; registered[i] {
							must(t, reg.Register(tables[i]))
						} else {
							reg.Unregister(tables[i])
						}
					case 1, 2, 3, 4:
						domain.change(rng)
					}
					w.send(rng.Int32N(2), requests[rng.IntN(len(requests))])
					if m := w.receive(); m.Type() != pdu.TypeResult {
						all = append(all, fmt.Sprintf("%v %#v", m.Type(), m))
					}
				}
				return all
			}
			got := replies(func(reg *pmda.Registry) pmda.Handler { return reg })
			want := replies(func(reg *pmda.Registry) pmda.Handler { return plainRegistry{reg} })
			for i := range want {
				if got[i] != want[i] {
					t.Fatalf("seed %d, reply %d:\n got %s\nwant %s", seed, i, got[i], want[i])
				}
			}
		})
	}
}

func TestLateLabelsStayOutOfTheReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slow atomic.Bool
		rows := table("t.rows", func() []string {
			if slow.Load() {
				return []string{"new", "slow", "late"}
			}
			return []string{"old"}
		})
		rows.Labels = func(name string) pcp.Labels {
			if name == "slow" {
				time.Sleep(time.Hour)
			}
			return pcp.Labels{pcp.NewLabel("name", name)}
		}
		r := serveInMemory(t, registry(t, rows), timeout(time.Second))
		r.expect("0=old", "t.rows")
		slow.Store(true)
		sets, err := r.Labels(t.Context(), pcp.Subject{Level: pcp.LevelInstances, InDom: r.desc("t.rows").InDom})
		equal(t, fmt.Sprint(sets, err), `[[0]={"name":"old"}] <nil>`) // Those of the client's fetch stand in.
		time.Sleep(time.Hour)
	})
}

func TestAListIsKeptOnlyUntilGarbageIsCollected(t *testing.T) {
	const huge = 8 << 20
	names := make([]string, 100)
	for i := range names {
		names[i] = strconv.Itoa(i) + strings.Repeat("x", huge/len(names))
	}
	r := serve(t, registry(t, table("t.rows", fixed(names...))))
	request, w := &pdu.InstanceRequest{Query: pcp.InstanceQuery{InDom: r.desc("t.rows").InDom, ID: pcp.NoInstance}}, r.wire()
	w.send(0, &pdu.InstanceRequest{Query: pcp.InstanceQuery{InDom: request.Query.InDom, Name: names[0]}}) // assigns the ids
	w.receive()
	heap := func() int {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	w.send(0, request)
	_, err := io.CopyN(io.Discard, w.conn, huge)
	must(t, err)
	go io.Copy(io.Discard, w.conn) //nolint:errcheck // It ends when the test closes the connection.
	eventually(t, "the heap to shrink", func() bool { return heap()-before < huge/4 })
}

func BenchmarkLongReplies(b *testing.B) {
	names := make([]string, 100_000)
	for i := range names {
		names[i] = "i" + strconv.Itoa(i)
	}
	rows := table("t.rows", fixed(names...))
	rows.Labels = func(name string) pcp.Labels { return pcp.Labels{pcp.NewLabel("number", 1000+len(name))} }
	r := serve(b, registry(b, rows))
	inDom := r.desc("t.rows").InDom
	for name, m := range map[string]pdu.Message{
		"instances": &pdu.InstanceRequest{Query: pcp.InstanceQuery{InDom: inDom, ID: pcp.NoInstance}},
		"labels":    &pdu.LabelRequest{Ident: uint32(inDom), Level: pcp.LevelInstances},
	} {
		b.Run(name, func(b *testing.B) {
			w := r.wire()
			ask := func() {
				w.send(0, m)
				if p, err := w.reader.Next(); err != nil || len(p) < len(names) {
					b.Fatal("no long reply:", err)
				}
			}
			ask() // gives the instances their ids
			b.ReportAllocs()
			for b.Loop() {
				ask()
			}
		})
	}
}
