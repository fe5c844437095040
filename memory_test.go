package pmda_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// roundTrip returns a function that fetches names without allocating itself.
func (r *rig) roundTrip(names ...string) func() {
	var ids []pcp.PMID
	for _, name := range names {
		ids = append(ids, r.desc(name).PMID)
	}
	w := r.wire()
	request := pdu.Append(pdu.Append(nil, 0, &pdu.Profile{}), 0, &pdu.Fetch{PMIDs: ids})
	return func() {
		if _, err := w.conn.Write(request); err != nil {
			r.Fatal(err)
		}
		if p, err := w.reader.Next(); err != nil || p.Type() != pdu.TypeResult {
			r.Fatal("no result:", err)
		}
	}
}

func TestSteadyFetchDoesNotAllocate(t *testing.T) {
	r := serve(t, registry(t, numbers(func() int { return 1000 }), constant("t.one", 1.5), constant("t.word", "x")))
	fetch := r.roundTrip("t.wide", "t.narrow", "t.odd", "t.text", "t.one", "t.word")
	for range 3 {
		fetch()
	}
	equal(t, testing.AllocsPerRun(200, fetch), 0)
}

func TestBuffersShrinkAfterAHugeReply(t *testing.T) {
	const huge = 12 << 20
	var size atomic.Int32
	heap := func() int {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	r := serve(t, registry(t, funcOf("t.blob", func() []byte { return make([]byte, size.Load()) })))
	fetch := r.roundTrip("t.blob")
	before := heap()
	size.Store(huge)
	fetch()
	size.Store(1)
	fetch()
	if grown := heap() - before; grown < huge {
		t.Fatalf("the heap grew by only %d bytes, so the test shows nothing", grown)
	}
	for range 300 {
		fetch()
	}
	eventually(t, "the heap to shrink", func() bool {
		fetch()
		return heap()-before < huge/4
	})
}

func BenchmarkFetch(b *testing.B) {
	fetch := serve(b, registry(b, numbers(func() int { return 10000 }))).roundTrip("t.wide", "t.narrow", "t.text")
	for range 10 { // The first fetches give out ids and size the buffers.
		fetch()
	}
	b.ReportAllocs()
	for b.Loop() {
		fetch()
	}
}
