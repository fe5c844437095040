package instcache

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// Every later release must open these files. Add new samples; never change these.
func TestOpensVersion1Files(t *testing.T) {
	dir := dirWith(t, "480.0", read(t, "testdata/v1/480.0"), "480.0.journal", read(t, "testdata/v1/480.0.journal"))
	r := start(t, dir, Options{})
	wantIDs(t, r.collect("new", "unsaved", "eth0", "[k]", "two\nlines", "eu west", "eu east", "sda"), 8, 7, 2142326192, 4, 3, 2, 1, 0)
	if log := r.logged(); log != "" {
		t.Error(log)
	}
}

func TestKeyHashIsFrozen(t *testing.T) {
	for key, want := range map[string]uint32{
		"eth0": 0x7fb14db0, "abcdefghijklmnopqrstuvw": 0x68e5ff21, "\xde\xad\xbe\xef": 0xc9e3ff29,
		"\xff\x80\x01\x02\x83\x04\x05\x06\x07\x08\x09\x8a\xf0": 0xa5ce603e,
	} {
		if got := keyHash(key, 0); got != want {
			t.Errorf("%q: got %#x, want %#x", key, got, want)
		}
	}
}

func TestLoad(t *testing.T) {
	const head, log = "2 0 2147483647\n", "pmdago-journal 1\n"
	for name, tc := range map[string]struct {
		file, journal, logged string
		want                  []int32 // for a and b
	}{
		"as an editor saves it": {"\ufeff2 0 2147483647 \r\n\r\n 4\t1  a\r\n7 1 b\r\n \n", "", "", []int32{4, 7}},
		"bad line":              {head + "4 1 a\nnonsense\n7 1 b\n", "", "line 3", []int32{4, 7}},
		"same id twice":         {head + "4 1 a\n4 1 b\n5 1 c\n", "", "twice", []int32{4, 6}},
		"no header":             {"4 900000000 a\n7 900000000 b\n", "", "header", []int32{4, 7}},
		"empty":                 {"", "", "empty", []int32{0, 1}},
		"cut":                   {head + "4 1 a\n7 1 b", "", "cut short", []int32{4, 8 + lostIDs}},
		"cut, with a journal":   {head + "4 1 a\n7 1", log + "next 50 0\n", "cut short", []int32{4, 50}},
		"torn journal":          {head, log + "4 1 \"a\"\nnext 5 0\n5 1 \"b", "", []int32{4, 5}},
		"bad journal":           {head + "4 1 a\n", log + "?\n7 1 \"b\"\n", "line 2", []int32{4, 7}},
		"C ran since":           {head + "4 9 a\n", log + "4 5 \"b\"\n", "", []int32{4, 5}},
		"journal is later":      {head + "4 5 a\n", log + "9 9 \"a\"\n", "", []int32{9, 10}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, dirWith(t, "480.0", tc.file, "480.0.journal", tc.journal), Options{})
			wantIDs(t, r.collect("a", "b"), tc.want...)
			if got := r.logged(); !strings.Contains(got, tc.logged) || tc.logged == "" && got != "" {
				t.Errorf("logged %q, want %q", got, tc.logged)
			}
			copyName, want := "480.0.damaged", tc.file
			if name == "bad journal" {
				copyName, want = "480.0.journal.damaged", tc.journal
			}
			if tc.logged != "" && read(t, r.path, copyName) != want {
				t.Error("the copy set aside differs")
			}
			r = r.restart()
			if wantIDs(t, r.collect("a", "b"), tc.want...); r.logged() != "" {
				t.Error(r.logged())
			}
		})
	}
}

func TestNewerFilesAreLeftAlone(t *testing.T) {
	for file, text := range map[string]string{"480.0": "3 0 2147483647 x\n", "480.0.journal": "pmdago-journal 2\n?\n"} {
		r := start(t, dirWith(t, file, text), Options{})
		wantIDs(t, r.collect("a"), 0)
		log := r.logged()
		if files, _ := os.ReadDir(r.path); !strings.Contains(log, "newer") || len(files) != 1 || read(t, r.path, file) != text {
			t.Errorf("%s: files %v, log %q", file, files, log)
		}
	}
}

func TestToCAndBack(t *testing.T) {
	t.Parallel()
	tree, peer := pcplab.NewTree(t), pcplab.BuildC(t, "cachepeer", "testdata/peer.c")
	runC := func(serial string, args ...string) (results []int32) {
		out, err := tree.Command(t.Context(), peer, append([]string{"480", serial}, args...)...).CombinedOutput()
		pcplab.Check(t, err)
		for word := range strings.FieldsSeq(string(out)) {
			n, err := strconv.Atoi(word)
			if err != nil {
				t.Fatalf("C says: %s", out)
			}
			results = append(results, int32(n))
		}
		return results
	}

	r := start(t, tree.StateDir(), Options{})
	ids, n := r.collect(oddNames...), int32(len(oddNames))
	shown := r.Active()
	r.dir.Flush()
	wantIDs(t, runC("0", "add", "eu east", "add", "[kworker", "add", "größe", "add", oddNames[23], "add", "from C"), n, 0, 15, 18, 23, n)
	r = r.restart()
	wantIDs(t, r.collect("from C"), n)
	if wantIDs(t, r.collect(oddNames...), ids...); !slices.Equal(r.Active(), shown) || r.logged() != "" {
		t.Errorf("the shown names changed; log: %s", r.logged())
	}

	// The first two keys hash to the same id.
	keys := collidingKeys()
	for n := range 40 {
		keys = append(keys, strings.Repeat("k\xe9\x7f\x80z", 8)[:n])
	}
	var args []string
	var keyed []int32
	r = start(t, tree.StateDir(), Options{Serial: 1})
	r.cursor.Begin()
	for i, key := range keys {
		args = append(args, "key", key, fmt.Sprint("n", i))
		keyed = append(keyed, r.must(r.cursor.AddKeyed(key, fmt.Sprint("n", i))))
	}
	r.cursor.End(true)
	r.dir.Flush()
	wantIDs(t, runC("2", args...)[1:], keyed...)
	wantIDs(t, runC("1", args...), append([]int32{int32(len(keys))}, keyed...)...)
	wantIDs(t, start(t, tree.StateDir(), Options{Serial: 2}).collect("n1", "n9"), keyed[1], keyed[9])
}

func collidingKeys() []string {
	seen := map[uint32]int{}
	for i := 0; ; i++ {
		id := keyHash(strconv.Itoa(i), 0) &^ (1 << 31)
		if first, ok := seen[id]; ok {
			return []string{strconv.Itoa(first), strconv.Itoa(i)}
		}
		seen[id] = i
	}
}

// TestKill kills a process that keeps adding names and saving. Every id that it
// printed must still belong to its name.
func TestKill(t *testing.T) {
	if dir := os.Getenv("INSTCACHE_VICTIM_DIR"); dir != "" {
		addUntilKilled(start(t, dir, Options{}))
	}
	t.Parallel()
	dir, owners := t.TempDir(), map[int32]string{}
	for life := range 10 {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKill$")
		cmd.Env = append(os.Environ(), "INSTCACHE_VICTIM_DIR="+dir)
		out, err := cmd.StdoutPipe()
		pcplab.Check(t, err)
		pcplab.Check(t, cmd.Start())
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n++ {
			var id int32
			var name string
			if _, err := fmt.Sscanf(lines.Text(), "%d %q", &id, &name); err != nil || owners[id] != "" {
				t.Fatalf("got %q (%v); that id was for %q", lines.Text(), err, owners[id])
			}
			if owners[id] = name; n == life*17 {
				pcplab.Check(t, cmd.Process.Kill())
			}
		}
		_ = cmd.Wait() // it was killed
	}
	r := start(t, dir, Options{})
	for id, name := range owners {
		if e, _ := r.ByID(id); e.Name != name {
			t.Errorf("the id %d went from %q to %q", id, name, e.Name)
		}
	}
	r.collect("last")
	log := r.logged()
	if files, _ := os.ReadDir(dir); len(owners) < 700 || len(files) != 2 || log != "" {
		t.Errorf("%d ids, files %v, log %q", len(owners), files, log)
	}
}

func addUntilKilled(r *run) {
	go func() {
		for {
			r.dir.Flush()
		}
	}()
	for n := 0; ; n++ {
		name := fmt.Sprintf("%s%d-%d", []string{"plain", "same word ", "\n"}[n%3], os.Getpid(), n)
		r.cursor.Begin()
		id := r.must(r.cursor.add(name, []string{"", name}[n%2]))
		r.cursor.End(true)
		fmt.Printf("%d %q\n", id, name)
	}
}

// FuzzLoad checks that whatever loads is consistent, and saves as sound files.
func FuzzLoad(f *testing.F) {
	f.Add(read(f, "testdata/v1/480.0"), read(f, "testdata/v1/480.0.journal"), "eu north", false)
	f.Add("1 1\n3 4 [zz] x\n5 5 5 a\n6 5 6 a\n", "pmdago-journal 1\n5 9 \"\" \"x y\" \"k\"\n", "\x00", true)
	f.Fuzz(func(t *testing.T, file, journal, name string, numbered bool) {
		r := start(t, dirWith(t, "480.0", file, "480.0.journal", journal), Options{Numbered: numbered})
		r.cursor.Begin()
		id, err := r.cursor.Add(name)
		for _, e := range slices.Clone(r.d.entries) {
			_, _ = r.cursor.Add(e.name) // some are duplicates
		}
		r.cursor.End(true)
		if checkShown(t, r.Cache); err != nil || r.d.readOnly {
			return
		}
		r = r.restart()
		if e, _ := r.ByID(id); e.Name != name || r.logged() != "" {
			t.Errorf("%q came back as %q; log: %s", name, e.Name, r.logged())
		}
	})
}
