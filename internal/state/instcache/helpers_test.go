package instcache

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// oddNames are hard for PCP's clients, for the C format, or for both.
var oddNames = []string{
	"eu east", "eu west", "eu", "eu_west", "eu_west#3", " lead", " other", "trail ", "\ttab", "two\nlines", "cr\r",
	"nul\x00", `nul\0`, "", "(empty)", "[kworker", "[abc] x", "[abc] y", "größe", "\xff\xfe", `"\`, "pmdago:0 x", "0 x",
	strings.Repeat("a", 1000), strings.Repeat("b", 1001), "[" + strings.Repeat("c", 400), strings.Repeat("d", 70_000),
}

// A run is one life of an agent with one instance domain, 480.0.
type run struct {
	*Cache
	t      testing.TB
	path   string
	dir    *statedir.Dir
	cursor *Cursor
	log    bytes.Buffer // read it only after a Flush
}

func start(t testing.TB, path string, o Options) *run {
	t.Helper()
	r := &run{t: t, path: path}
	r.dir = statedir.New(path, slog.New(slog.NewTextHandler(&r.log, nil)))
	o.Domain = 480
	r.Cache = New(r.dir, o)
	r.cursor = r.Cursor()
	t.Cleanup(r.dir.Flush)
	return r
}

func (r *run) restart() *run {
	r.dir.Flush()
	return start(r.t, r.path, r.options)
}

func (r *run) collect(names ...string) []int32 {
	r.t.Helper()
	ids := make([]int32, len(names))
	r.cursor.Begin()
	for i, name := range names {
		ids[i] = r.must(r.cursor.Add(name))
	}
	r.cursor.End(true)
	return ids
}

func (r *run) must(id int32, err error) int32 {
	if err != nil {
		r.t.Fatal(err)
	}
	return id
}

func (r *run) logged() string {
	r.dir.Flush()
	return r.log.String()
}

func wantIDs(t testing.TB, got []int32, want ...int32) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got the ids %v, want %v", got, want)
	}
}

// dirWith returns a directory with files, given as name and contents in turn.
func dirWith(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// checkShown checks that clients can tell the active instances apart and look them up.
func checkShown(t testing.TB, c *Cache) {
	t.Helper()
	words := map[string]bool{}
	for _, in := range c.Active() {
		word := firstWord(in.Name)
		if in.Name == "" || strings.Contains(in.Name, "\x00") || words[word] {
			t.Fatalf("%.40q is no name for a client", in.Name)
		}
		words[word] = true
		for _, query := range []string{in.Name, word} {
			if e, _ := c.ByName(query); e.ID != in.ID || e.Shown != in.Name {
				t.Fatalf("ByName(%.40q) gives the id %d, want %d", query, e.ID, in.ID)
			}
		}
	}
}
