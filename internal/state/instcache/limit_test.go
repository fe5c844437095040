package instcache

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func manyNames(prefix string, count int) []string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprint(prefix, "/", i)
	}
	return list
}

// sibling returns another domain of the same agent.
func (r *run) sibling(serial int) *run {
	c := New(r.dir, Options{Domain: 480, Serial: serial, Name: fmt.Sprint("acme.table", serial)})
	return &run{Cache: c, t: r.t, path: r.path, dir: r.dir, cursor: c.Cursor()}
}

func (r *run) knows(name string) bool {
	_, known := r.cursor.Peek(name)
	return known
}

func TestTheOldestInactiveAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, t.TempDir(), Options{Name: "acme.leaky", Expire: -1})
		r.d.limiter.limit = 1000
		quiet := r.sibling(1)
		quiet.collect(manyNames("quiet", 100)...)
		quiet.collect()
		highest := int32(-1)
		for round := range 50 {
			time.Sleep(time.Second)
			ids := r.collect(append(manyNames(fmt.Sprint(round), 200), "steady")...)
			if ids[0] <= highest || ids[200] != 200 {
				t.Fatalf("round %d gave the ids %d and %d, after %d", round, ids[0], ids[200], highest)
			}
			highest = ids[199]
		}
		if r.knows("0/0") || r.knows("44/0") || !r.knows("46/0") || !quiet.knows("quiet/0") {
			t.Error("the wrong instances were forgotten")
		}
		log := r.logged()
		if strings.Count(log, "\n") != 1 || !strings.Contains(log, "indom=acme.leaky") {
			t.Errorf("log:\n%s", log)
		}
		if lines := strings.Count(read(t, r.path, "480.0"), "\n"); lines > 1202 || len(r.d.entries) > 1600 {
			t.Errorf("%d lines in the file, and %d entries in memory", lines, len(r.d.entries))
		}
		wantIDs(t, r.restart().collect("steady", "0/0"), 200, highest+1)
	})
}

// Whatever many domains do, the total stays within the limit, and the running counts are right.
func TestTheLimitCoversAllDomains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, t.TempDir(), Options{})
		limiter := r.d.limiter
		limiter.limit = 300
		random := rand.New(rand.NewPCG(3, 4))
		domains := make([]*run, 20)
		for i := range domains {
			domains[i] = r.sibling(i + 1)
		}
		for range 500 {
			time.Sleep(5 * time.Millisecond)
			i := random.IntN(len(domains))
			if random.IntN(50) == 0 {
				domains[i].Close()
				r.dir.Flush()
				domains[i] = r.sibling(i + 1)
			}
			prefix := strings.Repeat("x", random.IntN(2)*bytesPerUnit) + fmt.Sprint(random.IntN(40))
			domains[i].collect(manyNames(prefix, 1+random.IntN(10))...)
			sum := 0
			for _, each := range domains {
				d := each.lock()
				counted := d.inactive
				if d.recount(); d.inactive != counted {
					t.Errorf("the running count is %d, not %d", counted, d.inactive)
				}
				sum += d.inactive
				d.mu.Unlock()
			}
			if sum > limiter.limit || int64(sum) != limiter.total.Load() || t.Failed() {
				t.Fatalf("%d inactive; the limiter has %d", sum, limiter.total.Load())
			}
		}
	})
}

func TestAForgottenKeyedIDIsKeptFromOtherNames(t *testing.T) {
	r := start(t, "", Options{})
	r.d.limiter.limit = 8
	keyed := func(key string, names ...string) (id int32) {
		r.cursor.Begin()
		for _, name := range names {
			id = r.must(r.cursor.AddKeyed(key, name))
		}
		r.cursor.End(true)
		return id
	}
	first := keyed("key", "first")
	keyed("", manyNames("filler", 8)...)
	keyed("")
	if r.knows("first") {
		t.Fatal("it was not forgotten")
	}
	if id := keyed("key", "second"); id == first {
		t.Errorf("another name got the id %d", id)
	}
	wantIDs(t, []int32{keyed("key", "first")}, first)
}

func TestActiveInstancesOutliveARestartHoweverMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := manyNames("active", 500)
		r := start(t, t.TempDir(), Options{})
		want := r.collect(names...)
		r = r.restart()
		r.d.limiter.limit = 100
		r.collect() // as if another table had been first
		wantIDs(t, r.collect(names...), want...)

		r = r.restart()
		r.d.limiter.limit = 100
		r.collect()
		time.Sleep(loadGrace)
		if r.collect(); r.knows(names[0]) {
			t.Error("instances that never returned are kept beyond the limit")
		}
	})
}

// steady is a name that only the journal can hold.
const steady = "two\nlines"

// writeLeakedState writes the files of an agent that got perScrape new names each
// second, and has one series that stays. The last two scrapes are in the journal.
func writeLeakedState(t testing.TB, scrapes, perScrape int) (dir string) {
	t.Helper()
	dir = t.TempDir()
	begin, id := time.Now().Unix()-int64(scrapes), 1
	write := func(name, head, format string, from, to int) {
		f, err := os.Create(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		w := bufio.NewWriter(f)
		fmt.Fprint(w, head)
		for scrape := from; scrape < to; scrape++ {
			for range perScrape {
				fmt.Fprintf(w, format, id, begin+int64(scrape), id)
				id++
			}
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	write("480.0", fmt.Sprintf("2 0 2147483647\n0 %d pmdago:0 \"two\\nlines\"\n", begin+int64(scrapes-3)), "%d %d request_id:%045d\n", 0, scrapes-2)
	write("480.0.journal", fmt.Sprintf("pmdago-journal 1\n0 %d %q\nnext %d 0\n", begin+int64(scrapes-3), steady, id), "%d %d \"request_id:%045d\"\n", scrapes-2, scrapes)
	return dir
}

func TestOldStateBeyondTheLimitOpensAndIsTrimmed(t *testing.T) {
	r := start(t, writeLeakedState(t, 100, 100), Options{Name: "acme.leaky"})
	r.d.limiter.limit = 2000
	wantIDs(t, r.collect(steady, fmt.Sprintf("request_id:%045d", 10_000), fmt.Sprintf("request_id:%045d", 1)), 0, 10_000, 1)
	if n := cap(r.d.entries); n > 3000 {
		t.Errorf("it keeps room for %d entries", n)
	}
	if log := r.logged(); !strings.Contains(log, "indom=acme.leaky forgotten=") {
		t.Errorf("log:\n%s", log)
	}
}

// BenchmarkLeak gives a domain 50,000 new names at each collection.
func BenchmarkLeak(b *testing.B) {
	r, round := start(b, b.TempDir(), Options{}), 0
	for b.Loop() {
		round++
		r.collect(manyNames(fmt.Sprintf("request_id:%039d", round), 50_000)...)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapSys)/1e6, "peak-MB")
}
