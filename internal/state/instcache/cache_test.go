package instcache

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/pcp"
)

func TestNamingRule(t *testing.T) {
	r := start(t, t.TempDir(), Options{})
	r.collect("eu east", "eu west", "eu", "", "a\x00b", "[x] y\n")
	var got []string
	for _, in := range r.Active() {
		got = append(got, in.Name)
	}
	if want := []string{"eu east", "eu_west", "eu#2", "(empty)", `a\0b`, "[x] y\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for query, want := range map[string]int32{"eu": 0, "eu east": 0, "eu west": 1, "eu_west": 1, "e": -1, "eu north": -1} {
		if e, ok := r.ByName(query); ok != (want >= 0) || ok && e.ID != want {
			t.Errorf("ByName(%q) = %v, %v; want the id %d", query, e, ok, want)
		}
	}
}

func TestAnyNameRoundTrips(t *testing.T) {
	for _, numbered := range []bool{false, true} {
		r := start(t, t.TempDir(), Options{Numbered: numbered})
		ids := r.collect(oddNames...)
		checkShown(t, r.Cache)
		want := r.Active()
		for range 2 {
			r = r.restart()
			for i, name := range slices.Backward(oddNames) {
				wantIDs(t, r.collect(name), ids[i])
			}
			r.collect(append(slices.Clone(oddNames), fmt.Sprint("new", rand.Int()))...)
			if got := r.Active()[:len(want)]; !slices.Equal(got, want) || r.logged() != "" {
				t.Fatalf("numbered %v: the shown names changed; log: %s", numbered, r.logged())
			}
		}
		r.options.Numbered = !numbered
		if r = r.restart(); !numbered {
			wantIDs(t, r.collect("eu west", "two\nlines"), 1, 9)
		}
	}
}

func TestAddID(t *testing.T) {
	r := start(t, t.TempDir(), Options{})
	c := r.cursor
	for _, name := range []string{"bash", "bash", "vim"} {
		c.Begin()
		r.must(c.AddID(70, name))
		r.must(c.AddID(5, "init"))
		for _, clash := range []pcp.Instance{{ID: 70, Name: name}, {ID: 70, Name: "x"}, {ID: 9, Name: "init"}} {
			if _, err := c.AddID(clash.ID, clash.Name); !errors.Is(err, ErrDuplicate) {
				t.Errorf("%v: got %v", clash, err)
			}
		}
		c.End(true)
		if got, want := r.Active(), []pcp.Instance{{ID: 5, Name: "init"}, {ID: 70, Name: name}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if _, err := c.AddID(-1, "x"); err == nil || !strings.Contains(err.Error(), "is negative") {
		t.Errorf("a negative id: %v", err)
	}
	r.collect()
	r.dir.Flush()
	if files, _ := os.ReadDir(r.path); len(files) > 0 || len(r.d.entries) > 0 {
		t.Errorf("left behind: %v, %v", files, r.d.entries)
	}
}

func TestAddIDAcrossTables(t *testing.T) {
	r := start(t, t.TempDir(), Options{Numbered: true})
	r.collect("automatic")
	a, b := r.Cursor(), r.Cursor()
	for _, name := range []string{"bash", "vim"} {
		for _, c := range []*Cursor{a, b} {
			c.Begin()
			r.must(c.AddID(7, name))
			r.must(c.AddID(8, "bash"))
			c.End(true)
			want := []pcp.Instance{{ID: 0, Name: "0 automatic"}, {ID: 7, Name: "7 " + name}, {ID: 8, Name: "8 bash"}}
			if got := r.Active(); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	}
	a.Begin()
	if _, err := a.AddID(0, "x"); err == nil || !strings.Contains(err.Error(), "automatic id 0") {
		t.Errorf("got %v", err)
	}
}

func TestSeed(t *testing.T) {
	seed := []pcp.Instance{{ID: 9, Name: "saved"}, {ID: 0, Name: "late"}, {ID: 20, Name: "seeded"}}
	r := start(t, dirWith(t, "480.0", "1 0\n0 1 saved\n"), Options{Seed: seed})
	wantIDs(t, r.collect("saved", "late", "seeded"), 0, 21, 20)
	wantIDs(t, r.restart().collect("seeded", "new"), 20, 22)
}

func TestIDsAreReusedOnlyAfterMaxID(t *testing.T) {
	r := start(t, dirWith(t, "480.0", "2 0 3\n0 1 a\n2 1 b\n"), Options{})
	wantIDs(t, r.collect("c", "d"), 3, 1)
	if _, err := r.cursor.Add("e"); err == nil || !strings.Contains(err.Error(), "all ids from 0 to 3") {
		t.Errorf("a fifth id: %v", err)
	}
	if r.dir.Flush(); !strings.HasPrefix(read(t, r.path, "480.0"), "2 1 3\n") {
		t.Errorf("the file is %q", read(t, r.path, "480.0"))
	}
}

func TestReopenWithoutADirectory(t *testing.T) {
	r := start(t, t.TempDir()+"/missing", Options{})
	r.collect("a", "b")
	r.Close()
	if _, err := r.cursor.Add("c"); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
	r.dir.Flush()
	r.Cache = New(r.dir, Options{Domain: 480})
	r.cursor = r.Cursor()
	wantIDs(t, r.collect("c", "b"), 2, 1)
	if log := r.logged(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "will not be kept") {
		t.Errorf("want one warning, got %q", log)
	}
}

func TestExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, dirWith(t, "480.0", "2 0 2147483647\n0 1 ancient\n"), Options{})
		known := func(name string, want bool) {
			t.Helper()
			if _, got := r.cursor.Peek(name); got != want {
				t.Fatalf("%s is known: %v", name, got)
			}
		}
		r.collect(append([]string{"lasting"}, numberedNames(0, 1000)...)...)
		r.collect("lasting")
		known("ancient", true) // the grace
		time.Sleep(2 * loadGrace)
		r.cursor.Begin()
		r.cursor.End(false)
		known("ancient", true) // no complete collection since
		for hour := range 30 {
			r.collect("lasting")
			known("ancient", false)
			if hour < 24 {
				known("i0", true)
			}
			time.Sleep(time.Hour)
		}
		known("i0", false)
		if n := cap(r.d.entries) + r.d.byName.Cap() + cap(r.cursor.order) + cap(r.cursor.newOrder) + cap(r.cursor.places); n > 20 {
			t.Errorf("room for %d items is still held", n)
		}

		r = r.restart()
		r.collect()
		time.Sleep(2 * loadGrace)
		r.collect()
		wantIDs(t, r.collect("lasting", "i0"), 1, 1002) // its stamp was renewed, and no id returns
	})
}

func TestSteadyCollection(t *testing.T) {
	r := start(t, "", Options{})
	names := numberedNames(0, 100)
	misses := func() (n int) {
		r.cursor.Begin()
		for _, name := range names {
			if _, ok := r.cursor.Next(name); !ok {
				r.must(r.cursor.Add(name))
				n++
			}
		}
		r.cursor.End(true)
		return n
	}
	misses()
	if n := testing.AllocsPerRun(1000, func() { misses() }); n > 0 {
		t.Errorf("%v allocations", n)
	}
	names = slices.Insert(slices.Delete(names, 10, 15), 50, "new")
	if first, second := misses(), misses(); first != 2 || second != 0 {
		t.Errorf("%d and then %d misses, want 2 and 0", first, second)
	}
}

// TestAgainstModel drives two cursors at random, and compares with maps.
func TestAgainstModel(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) { runModel(t, rand.New(rand.NewPCG(seed, 1))) })
	}
}

func runModel(t *testing.T, rnd *rand.Rand) {
	t.Helper()
	const expire = time.Hour
	pool := append(numberedNames(0, 60), oddNames[:23]...)
	r := start(t, t.TempDir(), Options{Expire: expire, Numbered: rnd.IntN(3) == 0})
	cursors := []*Cursor{r.cursor, r.Cursor()}
	held, rows := [2]map[string]bool{{}, {}}, [2][]string{}
	ids, owners, seen := map[string]int32{}, map[int32]string{}, map[string]time.Time{}
	for range 120 {
		k := rnd.IntN(2)
		switch rnd.IntN(12) {
		case 0:
			rnd.Shuffle(len(rows[k]), func(i, j int) { rows[k][i], rows[k][j] = rows[k][j], rows[k][i] })
		case 1:
			time.Sleep(expire / 2)
		case 2:
			rows[k] = rows[k][:len(rows[k])/3]
		case 3:
			r = r.restart()
			cursors, held = []*Cursor{r.cursor, r.Cursor()}, [2]map[string]bool{{}, {}}
		case 4, 5, 6, 7:
			for range 4 {
				rows[k] = slices.Insert(rows[k], rnd.IntN(len(rows[k])+1), pool[rnd.IntN(len(pool))])
			}
		}
		added, complete := map[string]bool{}, rnd.IntN(5) > 0
		cursors[k].Begin()
		for _, name := range rows[k] {
			add := cursors[k].Add
			if strings.HasSuffix(name, "7") {
				add = func(name string) (int32, error) { return cursors[k].AddKeyed(name+"key", name) }
			}
			id, err := add(name)
			if errors.Is(err, ErrDuplicate) != added[name] {
				t.Fatalf("%q: got %v", name, err)
			}
			mayHaveExpired := !held[0][name] && !held[1][name] && time.Since(seen[name]) > expire*3/4
			if owner, ok := owners[id]; ok && owner != name || id != ids[name] && !mayHaveExpired {
				t.Fatalf("%q had the id %d and got %d, which was for %q", name, ids[name], id, owner)
			}
			ids[name], owners[id], seen[name], added[name] = id, name, time.Now(), true
		}
		if cursors[k].End(complete); complete {
			clear(held[k])
		}
		maps.Copy(held[k], added)
		want, got := maps.Clone(held[0]), map[string]bool{}
		maps.Copy(want, held[1])
		for _, in := range r.Active() {
			e, _ := r.ByID(in.ID)
			got[e.Name] = e.Active && e.ID == ids[e.Name]
		}
		if !maps.Equal(got, want) {
			t.Fatalf("active: got %v, want %v", got, want)
		}
		checkShown(t, r.Cache)
	}
}

func TestConcurrentUse(t *testing.T) {
	r := start(t, t.TempDir(), Options{})
	var wg sync.WaitGroup
	for n := range 3 {
		wg.Go(func() {
			c := r.Cursor()
			for round := range 40 {
				c.Begin()
				for i, name := range numberedNames(round*5, 30) {
					id, _ := c.Add(name)
					if e, _ := r.ByID(id); e.Name != name {
						t.Errorf("the id of %s is that of %s", name, e.Name)
					}
					_, _ = c.AddID(int32(1e6*(n+1)+round*30+i), fmt.Sprint(n, "-", name)) // forces compactions
				}
				c.End(true)
				r.dir.Flush()
			}
		})
	}
	wg.Wait()
	names := numberedNames(0, 225)
	want := r.collect(names...)
	wantIDs(t, r.restart().collect(names...), want...)
}

func numberedNames(first, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("i", first+i)
	}
	return names
}
