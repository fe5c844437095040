package ids

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, dir string) (*Ledger, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	l := must(Open(dir, 144, slog.New(slog.NewTextHandler(&log, nil))))
	t.Cleanup(l.Close)
	return l, &log
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func pickled(names ...string) string {
	s := "(lp0\n"
	for i, name := range names {
		s += fmt.Sprintf("V%s\np%d\na", name, i+1)
	}
	return s + ".I00\n."
}

func wantSlot(t *testing.T, l *Ledger, source, sample string, want Slot) {
	t.Helper()
	if got := must(must(l.Source(source)).Slot(sample)); got != want {
		t.Errorf("%s of %s has the slot %v, want %v", sample, source, got, want)
	}
}

// The files in testdata/python were written by Python 3.11's pickle module.
func TestCarriesPythonIDsOver(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/python")); err != nil {
		t.Fatal(err)
	}
	l, log := open(t, dir)
	wantSlot(t, l, "new", "up", Slot{3, 0})
	wantSlot(t, l, "web", "added", Slot{2, 2})
	wantSlot(t, l, "web", "requests_total", Slot{2, 1})
	web := must(l.Source("web"))
	want := []string{"code:200", `path:C:\temp`, "city:Zürich 東京 🙂", "note:a\nb\rc", "", "a."}
	if got := must(web.PythonInstances(Slot{2, 1})); !slices.Equal(got.Names, want) || !got.Numbered {
		t.Errorf("instances are %+v, want %q, numbered", got, want)
	}
	l.Flush()

	for _, file := range must(filepath.Glob("testdata/python/*")) {
		used := filepath.Join(dir, filepath.Base(file))
		if !bytes.Equal(must(os.ReadFile(file)), must(os.ReadFile(used))) {
			t.Errorf("%s was changed", used)
		}
		os.Remove(used)
	}
	l, _ = open(t, dir)
	wantSlot(t, l, "web", "added", Slot{2, 2})
	if web = must(l.Source("web")); !web.Carried("requests_total") || web.Carried("added") || log.Len() > 0 {
		t.Errorf("without the Python files, the wrong names count as carried; log: %s", log)
	}
}

func TestPythonWinsAfterASwitchBack(t *testing.T) {
	dir := t.TempDir()
	l, _ := open(t, dir)
	for item, name := range []string{"a", "ours", "kept"} {
		wantSlot(t, l, "web", name, Slot{1, item})
	}
	wantSlot(t, l, "db", "x", Slot{2, 0})
	l.Flush()

	write(t, dir, "144.0.py", pickled("control", "web", "other"))
	write(t, dir, "144.1.py", pickled("a", "theirs"))
	write(t, dir, "144.3.py", pickled("stale"))
	l, _ = open(t, dir)
	for item, name := range []string{"a", "theirs", "kept", "ours"} {
		wantSlot(t, l, "web", name, Slot{1, item})
	}
	wantSlot(t, l, "db", "x", Slot{3, 0})
}

func TestVersion1File(t *testing.T) {
	dir := t.TempDir()
	fixture := string(must(os.ReadFile("testdata/v1.openmetrics")))
	write(t, dir, "144.openmetrics", fixture)
	l, log := open(t, dir)
	if got := string(l.format()); got != strings.Replace(fixture, "ids 1", "ids 2", 1) || log.Len() > 0 {
		t.Errorf("written back as\n%s\nlog: %s", got, log)
	}
	wantSlot(t, l, "big", "late", Slot{4091, 1})
	wantSlot(t, l, "big", "later", Slot{4091, 2})
	wantSlot(t, l, "next", "a", Slot{4, 0})
	if web := must(l.Source("web")); web.Record("up:avg") != (Record{Renamed: true}) || web.Record("up") != (Record{}) || !web.Carried("thread_count") || web.Carried("up:avg") {
		t.Error("the marks of web's metrics are wrong")
	}
}

func TestVersion2File(t *testing.T) {
	dir := t.TempDir()
	fixture := string(must(os.ReadFile("testdata/v2.openmetrics")))
	write(t, dir, "144.openmetrics", fixture)
	write(t, dir, "144.0.py", pickled("control", "web", "retired"))
	l, log := open(t, dir)
	if got := string(l.format()); got != fixture || log.Len() > 0 {
		t.Errorf("written back as\n%s\nlog: %s", got, log)
	}
	wantSlot(t, l, "big", "late", Slot{2, 1})
	wantSlot(t, l, "retired", "a", Slot{4, 0})
	if got, want := must(l.Source("web")).Record("disk_read"), (Record{State: Given, Name: "disk.read"}); got != want {
		t.Errorf("the record is %+v, want %+v", got, want)
	}
}

func TestDeadSourcesMakeRoom(t *testing.T) {
	dir := t.TempDir()
	python := []string{"control", "live", "served"}
	for len(python) < 4096 {
		python = append(python, fmt.Sprint("dead", len(python)))
	}
	write(t, dir, "144.0.py", pickled(python...))
	write(t, dir, "144.3.py", pickled("stale"))
	l, _ := open(t, dir)
	wantSlot(t, l, "served", "a", Slot{2, 0})
	if _, err := l.Source("new"); !errors.Is(err, errNoCluster) {
		t.Errorf("without knowing which sources exist, a new one gives %v", err)
	}
	for range 2 {
		l.SetConfigured(map[string]bool{"live": true, "new": true, "dead4095": true})
		for i := range perCluster {
			wantSlot(t, l, "new", fmt.Sprint("m", i), Slot{3, i})
		}
		wantSlot(t, l, "new", "overflows", Slot{4, 0})
		wantSlot(t, l, "dead4095", "a", Slot{5, 0})
		wantSlot(t, l, "live", "a", Slot{1, 0})
		l.Flush()
		l, _ = open(t, dir)
	}
	l.SetConfigured(map[string]bool{"live": true, "new": true, "dead4095": true, "dead3": true})
	wantSlot(t, l, "dead3", "a", Slot{6, 0})
}

func TestDamagedAndNewerFiles(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "144.openmetrics", "pmdaopenmetrics-ids 1\nsource 5 0 \"web\"\nmetric 5 0 oops\nmetric 5 1 \"b\"\n")
	write(t, dir, "144.0.py", "(lp0\nVcontrol\np1\naVold\np2\naVcu")
	l, log := open(t, dir)
	wantSlot(t, l, "web", "b", Slot{5, 1})
	wantSlot(t, l, "old", "a", Slot{1, 0})
	if text := log.String(); !strings.Contains(text, "144.openmetrics") || !strings.Contains(text, "144.0.py") {
		t.Errorf("the log does not name both files: %s", text)
	}

	dir = t.TempDir()
	write(t, dir, "144.openmetrics", "pmdaopenmetrics-ids 3\n")
	l, _ = open(t, dir)
	wantSlot(t, l, "web", "a", Slot{1, 0})
	l.Flush()
	if got := must(os.ReadFile(filepath.Join(dir, "144.openmetrics"))); string(got) != "pmdaopenmetrics-ids 3\n" {
		t.Errorf("a newer file became %q", got)
	}
}

func TestLimits(t *testing.T) {
	l, _ := open(t, t.TempDir())
	big := must(l.Source("big"))
	serials := map[int]bool{}
	for i := range MaxNames {
		if serial := must(big.Slot(fmt.Sprint("m", i))).Serial(); serial <= pcp.MaxSerial {
			serials[serial] = true
		}
	}
	if _, err := big.Slot("more"); !errors.Is(err, ErrTooMany) || len(serials) != MaxNames {
		t.Errorf("%d usable serials, then %v", len(serials), err)
	}
	sources := 1
	for ; ; sources++ {
		if _, err := l.Source(fmt.Sprint("s", sources)); errors.Is(err, errNoCluster) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if want := 4091 - 31; sources != want {
		t.Errorf("room for %d sources, want %d", sources, want)
	}
}

func TestPython2Strings(t *testing.T) {
	got, err := parsePickles([]byte("(lp0\nS'control'\np1\naS\"it's\"\np2\naS'Z\\xc3\\xbc \\\\ \"'\np3\na.I01\n."))
	if want := []string{"control", "it's", `Zü \ "`}; err != nil || !slices.Equal(got.Names, want) || !got.Numbered {
		t.Errorf("got %+v, %v; want %q", got, err, want)
	}
}

func FuzzPickles(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/python/144.6145.py")), 40)
	f.Add([]byte("(lp0\nS'a\\x00'\np1\naV\\U0010\n"), 12)
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		whole, _ := parsePickles(data)
		if cut < 0 || cut > len(data) {
			return
		}
		// A file that was cut short must never give a name a wrong number.
		part, _ := parsePickles(data[:cut])
		if n := len(part.Names); n > len(whole.Names) || !slices.Equal(part.Names, whole.Names[:n]) {
			t.Errorf("%q is not a prefix of %q", part.Names, whole.Names)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/v1.openmetrics"))))
	f.Add(string(must(os.ReadFile("testdata/v2.openmetrics"))))
	f.Add("pmdaopenmetrics-ids 1\nmetric 0 0 \"a\"\nsource 4091 9 \"\"\noverflow 9 9 9\n")
	f.Fuzz(func(t *testing.T, content string) {
		dir := t.TempDir()
		write(t, dir, "144.openmetrics", content)
		first, _ := open(t, dir)
		dir = t.TempDir()
		write(t, dir, "144.openmetrics", string(first.format()))
		if second, log := open(t, dir); !bytes.Equal(first.format(), second.format()) || log.Len() > 0 {
			t.Errorf("%q read back as %q; log: %s", first.format(), second.format(), log)
		}
	})
}
