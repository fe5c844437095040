package pmda_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pmdatest"
)

type hits struct {
	N atomic.Uint64 `pcp:",counter"`
}

type requestKey struct {
	route  string
	Status int `pcp:"code"`
	TLS    bool
}

func TestKeysGiveNamesAndLabels(t *testing.T) {
	var m pmda.KeyedMap[requestKey, hits]
	buffer := []byte("GET /a")
	m.Get(requestKey{unsafe.String(&buffer[0], len(buffer)), 200, true}).N.Add(1)
	copy(buffer, "reused")
	m.Get(requestKey{"GET /a", 200, true}).N.Add(1)
	m.Get(requestKey{}).N.Add(5)
	var byNumber pmda.KeyedMap[int, hits]
	byNumber.Get(-3).N.Add(1)

	c := client(t, m.Source("t"), byNumber.Source("u"))
	equal(t, fmt.Sprint(pmdatest.FetchInstances[uint64](c, "t.n")), "map[::0::false:5 GET%20/a::200::true:2]")
	equal(t, c.Labels("t.n", "GET%20/a::200::true").String(), `{"agent":"t","code":200,"route":"GET /a","tls":true}`)
	equal(t, fmt.Sprint(pmdatest.FetchInstances[uint64](c, "u.n")), "map[-3:1]")
	equal(t, testing.AllocsPerRun(1000, func() { m.Get(requestKey{"GET /a", 200, true}) }), 0)
}

func TestKeysPastTheLimitShareARow(t *testing.T) {
	var m pmda.Map[hits]
	for i := range 10_500 {
		m.Get(strconv.Itoa(i)).N.Add(1)
	}
	equal(t, testing.AllocsPerRun(1000, func() { m.Get("unknown") }), 0)
	m.Delete("0")
	m.Get("__overflow__").N.Add(1)
	m.Get("new").N.Add(1)
	m.Get("too many").N.Add(1)

	c := client(t, m.Source("t"))
	got := pmdatest.FetchInstances[uint64](c, "t.n")
	equal(t, fmt.Sprint(len(got), got["new"], got["__overflow__"]), "10001 1 502")
	equal(t, c.Labels("t.n", "__overflow__").String(), `{"agent":"t","overflow":true}`)
	equal(t, len(maps.Collect(m.All())), 10_000)
}

func TestMapAgreesWithAPlainOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	m, want := pmda.KeyedMap[int, int]{MaxRows: -1}, map[int]int{}
	for step := range 100_000 {
		key := rng.IntN(300)
		if deleting := step / 10_000 % 2; rng.IntN(10) < 1+8*deleting {
			m.Delete(key)
			delete(want, key)
			continue
		}
		want[key]++
		if *m.Get(key)++; *m.Get(key) != want[key] {
			t.Fatalf("step %d: key %d has %d, want %d", step, key, *m.Get(key), want[key])
		}
	}
	if got := maps.Collect(m.All()); !maps.EqualFunc(got, want, func(a *int, b int) bool { return *a == b }) {
		t.Errorf("All yields %d rows, which differ from the %d wanted", len(got), len(want))
	}
}

func TestNoCountIsLostWhileAMapGrowsAndFills(t *testing.T) {
	const workers, keys, limit = 4, 3000, 2000
	m := pmda.KeyedMap[int, hits]{MaxRows: limit}
	c := client(t, m.Source("t"))
	var counting sync.WaitGroup
	for range workers {
		counting.Go(func() {
			for key := range keys {
				m.Get(key).N.Add(1)
			}
		})
	}
	pmdatest.FetchInstances[uint64](c, "t.n")
	counting.Wait()
	got := pmdatest.FetchInstances[uint64](c, "t.n")
	equal(t, got["__overflow__"], workers*(keys-limit))
	for key := range limit {
		equal(t, got[strconv.Itoa(key)], workers)
	}
}

// BenchmarkKeyThatComesAndGoes should take no longer beside many rows than beside few.
func BenchmarkKeyThatComesAndGoes(b *testing.B) {
	for _, rows := range []int{10, 9000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			var m pmda.KeyedMap[int, int]
			for key := range rows {
				m.Get(key)
			}
			for b.Loop() {
				m.Get(-1)
				m.Delete(-1)
			}
		})
	}
}
