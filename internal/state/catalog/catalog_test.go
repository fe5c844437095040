package catalog

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

func open(t testing.TB, path string) (*Catalog, *bytes.Buffer) {
	t.Helper()
	log := new(bytes.Buffer)
	dir := statedir.New(path, slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(dir.Flush)
	return Open(dir, 480), log
}

func dirWith(t testing.TB, text string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "480.catalog"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantID(t *testing.T, c *Catalog, m Metric, want pcp.PMID) {
	t.Helper()
	if got, err := c.Add(m); got != want || err != nil {
		t.Fatalf("%s: got %v, %v; want %v", m.Name, got, err, want)
	}
}

// The sums are FNV-1a's published test vectors.
func TestHashesAreFrozen(t *testing.T) {
	for name, sum := range map[string]uint32{"a": 0xe40c292c, "foobar": 0xbf9cf968} {
		slot := int(sum % (2047 * 1024))
		if got, want := HashedID(name), pcp.NewPMID(0, 2048+slot/1024, slot%1024); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
		c, _ := open(t, "")
		if got, _ := c.AddInDom(name, 0, false); got != int(1<<21+sum%(1<<21)) {
			t.Errorf("%s: got the serial %d", name, got)
		}
	}
}

// Every later release must open this file. Add new samples; never change this one.
func TestOpensVersion1File(t *testing.T) {
	sample := read(t, "testdata/v1.catalog")
	want := []Metric{
		{Name: "jobs.done", Aliases: []string{"jobs.finished"}, Help: "jobs finished\nsince the start", Desc: pcp.Desc{
			PMID: pcp.NewPMID(0, 3000, 17), Type: pcp.TypeUint64, InDom: 2100000, Sem: pcp.Counter, Units: pcp.Count,
		}},
		{Name: "jobs.limit", Pinned: true, Desc: pcp.Desc{PMID: 1, Type: pcp.TypeUint32, InDom: pcp.NullInDom, Sem: pcp.Instant}},
	}
	for _, text := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", " \r\n\r\n "), strings.TrimSpace(sample)} {
		dir := dirWith(t, text)
		c, log := open(t, dir)
		if got := c.Awaited(); !reflect.DeepEqual(got, want) || log.Len() > 0 {
			t.Fatalf("got %v, want %v; log: %s", got, want, log)
		}
		for _, m := range want {
			wantID(t, c, m, m.Desc.PMID)
		}
		if serial, _ := c.AddInDom("jobs.queue", 0, false); serial != 2100000 || c.dirty || len(c.Awaited()) > 0 {
			t.Errorf("an unchanged restart: serial %d, dirty %v", serial, c.dirty)
		}
		wantID(t, c, Metric{Name: "jobs.old"}, pcp.NewPMID(0, 2100, 5))
	}
}

func TestCollisionsKeepTheirIDs(t *testing.T) {
	var a, b Metric
	for seen := map[pcp.PMID]string{}; a.Name == ""; seen[HashedID(b.Name)] = b.Name {
		b.Name = fmt.Sprint("m", len(seen))
		a.Name = seen[HashedID(b.Name)]
	}
	dir, id := t.TempDir(), HashedID(a.Name)
	c, _ := open(t, dir)
	wantID(t, c, a, id)
	c.Remove(a.Name)
	wantID(t, c, b, id+1)
	c.dir.Flush()

	c, _ = open(t, dir)
	wantID(t, c, a, id)
	c.dir.Flush()
	c, _ = open(t, dir)
	if c.Retire(a.Name); len(c.Awaited()) != 1 {
		t.Errorf("awaited: %v, want just %s", c.Awaited(), b.Name)
	}
	wantID(t, c, b, id+1)

	pinned := Metric{Name: "pinned", Pinned: true, Desc: pcp.Desc{PMID: id + 1}}
	if _, err := c.Add(pinned); err == nil || !strings.Contains(err.Error(), b.Name) {
		t.Errorf("pinning a live id: got %v", err)
	}
	c.Remove(b.Name)
	wantID(t, c, pinned, id+1)
	wantID(t, c, b, id+2)
}

func TestRetiredNamesAreBounded(t *testing.T) {
	t.Parallel()
	c, _ := open(t, "")
	for i := range MaxRetired + 1 {
		name := fmt.Sprint("m", i)
		if _, err := c.Add(Metric{Name: name}); err != nil {
			t.Fatal(err)
		}
		c.Remove(name)
	}
	if n := len(c.metrics.byNumber); n != MaxRetired || c.metrics.byName["m0"] != nil {
		t.Errorf("%d names are kept, or the oldest is", n)
	}
}

func TestBadFiles(t *testing.T) {
	sample := read(t, "testdata/v1.catalog")
	for _, tc := range []struct {
		text, logged, keptIn string
		awaited              int
	}{
		{strings.TrimSuffix(sample, "end\n"), "cut short", "480.catalog.damaged", 2},
		{strings.Replace(sample, "pinned 0", "pinned 5000", 1), "line 5", "480.catalog.damaged", 1},
		{strings.Replace(sample, "catalog 1", "catalog 4", 1), "newer", "480.catalog", 0},
	} {
		dir := dirWith(t, tc.text)
		c, log := open(t, dir)
		wantID(t, c, Metric{Name: "new"}, HashedID("new"))
		c.dir.Flush()
		if len(c.Awaited()) != tc.awaited || !strings.Contains(log.String(), tc.logged) || read(t, filepath.Join(dir, tc.keptIn)) != tc.text {
			t.Errorf("%s: awaited %v; log: %s", tc.logged, c.Awaited(), log)
		}
	}
}

// FuzzOpen checks that whatever loads is saved as a sound file with the same metrics.
func FuzzOpen(f *testing.F) {
	f.Add(read(f, "testdata/v1.catalog"), "a\"\\\xff\n")
	f.Add("pmdago-catalog 1\nmetric 1 1 \"a\\\nindom 99999999999\n", "")
	f.Fuzz(func(t *testing.T, text, name string) {
		dir := dirWith(t, text)
		c, _ := open(t, dir)
		if _, err := c.AddInDom(name, 0, false); err != nil || c.readOnly {
			return
		}
		c.dir.Flush()
		if again, log := open(t, dir); !reflect.DeepEqual(again.Awaited(), c.Awaited()) || again.indoms.byName[name] == nil || log.Len() > 0 {
			t.Errorf("got %v, want %v; log: %s", again.Awaited(), c.Awaited(), log)
		}
	})
}

func BenchmarkAddOneByOne(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				c, _ := open(b, b.TempDir())
				for i := range n {
					if _, err := c.Add(Metric{Name: fmt.Sprint("bench.m", i)}); err != nil {
						b.Fatal(err)
					}
				}
				c.dir.Flush()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/metric")
		})
	}
}
