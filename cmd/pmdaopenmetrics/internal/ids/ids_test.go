package ids

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A run is one run of an agent on a state directory.
type run struct {
	*testing.T
	*Clusters
	log bytes.Buffer
}

func start(t *testing.T, path string) *run {
	t.Helper()
	r := &run{T: t}
	log := slog.New(slog.NewTextHandler(&r.log, nil))
	dir := statedir.New(path, log)
	dir.Attach()
	t.Cleanup(dir.Detach)
	r.Clusters = Open(Options{
		Root: "om", Domain: 144, Catalog: catalog.Open(dir, 144), Dir: dir, Python: must(python.Open(path, "", 144, log)), Log: log, Expire: time.Hour,
	})
	return r
}

// serve gives a name its id, as the agent's naming does.
func (r *run) serve(s *Source, sample string) (id pcp.PMID, err error) {
	name := s.Prefix + "." + sample
	id, carried := s.InheritedID(sample, name)
	if old, known := r.Catalog.Named(name); !carried && known && s.Owns(name, old.Desc.PMID) {
		id = old.Desc.PMID
	} else if !carried {
		if id, err = s.Next(strings.HasSuffix(sample, ".p99")); err != nil {
			return 0, err
		}
	}
	return r.Catalog.Add(catalog.Metric{Name: name, Desc: pcp.Desc{PMID: id, InDom: pcp.NullInDom}, Pinned: true})
}

func (r *run) want(source, sample string, cluster, item int) {
	r.Helper()
	if got := must(r.serve(must(r.Source(source)), sample)); got != pcp.NewPMID(0, cluster, item) {
		r.Errorf("%s of %s has the id %v, want %d.%d", sample, source, got, cluster, item)
	}
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func pickled(names ...string) string {
	var s strings.Builder
	for _, name := range names {
		fmt.Fprintf(&s, "V%s\na", name)
	}
	return "(l" + s.String() + ".I00\n."
}

func TestCarriesPythonIDsOver(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "144.0.py", pickled("control", "db", "web"))
	write(t, dir, "144.2.py", pickled("up", "requests_total"))
	r := start(t, dir)
	must(r.Source("web")).DescribePythons(new(config.Rules))
	if m, _ := r.Catalog.RetiredNamed("om.web.requests_total"); m.Desc.PMID != pcp.NewPMID(0, 2, 1) || m.Desc.Sem != pcp.Counter || !r.Has(m.Name, Guessed) {
		t.Errorf("a carried metric is described as %+v", m)
	}
	for range 2 {
		r.want("new", "up", 3, 0)
		r.want("web", "wait.p99", 2, 1023)
		r.want("web", "added", 2, 2)
		r.want("web", "requests_total", 2, 1)
		r.Save()
		if err := errors.Join(os.RemoveAll(dir+"/144.0.py"), os.RemoveAll(dir+"/144.2.py")); err != nil {
			t.Fatal(err)
		}
		r = start(t, dir)
	}
	if !r.Has("om.web.requests_total", FromPython) || r.Has("om.web.added", FromPython) || r.log.Len() > 0 {
		t.Errorf("without the Python files, the wrong names count as carried; log: %s", &r.log)
	}
}

func TestPythonWinsAfterASwitchBack(t *testing.T) {
	dir := t.TempDir()
	r := start(t, dir)
	for item, name := range []string{"a", "ours", "kept"} {
		r.want("web", name, 1, item)
	}
	r.want("db", "x", 2, 0)
	r.Save()

	write(t, dir, "144.0.py", pickled("control", "web", "other"))
	write(t, dir, "144.1.py", pickled("a", "theirs"))
	write(t, dir, "144.3.py", pickled("stale", "stale too"))
	r = start(t, dir)
	r.want("web", "ours", 1, 3)
	for item, name := range []string{"a", "theirs", "kept"} {
		r.want("web", name, 1, item)
	}
	r.want("db", "x", 3, 1)
	r.want("other", "x", 2, 0)
}

func TestVersion1File(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "144.openmetrics", string(must(os.ReadFile("testdata/v1.openmetrics"))))
	for range 2 {
		r := start(t, dir)
		r.want("big", "late", 4091, 1)
		r.want("big", "later", 4091, 2)
		r.want("big", "gr__e", 3, 0)
		r.want("web", "up_avg_e1cb56a2", 1, 2)
		r.want("next", "a", 4, 0)
		if !r.Has("om.web.thread_count", FromPython) || r.Has("om.web.up_avg_e1cb56a2", FromPython) || r.log.Len() > 0 {
			t.Errorf("the marks of web's metrics are wrong; log: %s", &r.log)
		}
		r.Save()
	}
}

func TestVersion2File(t *testing.T) {
	dir := t.TempDir()
	fixture := string(must(os.ReadFile("testdata/v2.openmetrics")))
	write(t, dir, "144.openmetrics", fixture)
	write(t, dir, "144.0.py", pickled("control", "web", "retired"))
	for range 2 {
		r := start(t, dir)
		r.want("big", "late", 2, 1)
		r.want("retired", "a", 4, 0)
		r.want("web", "disk.read", 1, 3)
		r.want("web", "up_shape_4fc5b0ef", 1, 4)
		if !r.Has("om.web.disk.read", Given) || !r.Has("om.web.up_shape_4fc5b0ef", Numbered) || r.log.Len() > 0 {
			t.Errorf("the marks of web's metrics are wrong; log: %s", &r.log)
		}
		r.Save()
	}
	if string(must(os.ReadFile(dir+"/144.openmetrics"))) != fixture {
		t.Error("the file was changed")
	}
}

func TestDeadSourcesMakeRoom(t *testing.T) {
	dir := t.TempDir()
	sources := []string{"control", "live", "served"}
	for len(sources) < 4096 {
		sources = append(sources, fmt.Sprint("dead", len(sources)))
	}
	write(t, dir, "144.0.py", pickled(sources...))
	write(t, dir, "144.3.py", pickled("stale"))
	r := start(t, dir)
	r.want("served", "a", 2, 0)
	if _, err := r.Source("new"); !errors.Is(err, errNoCluster) {
		t.Errorf("without knowing which sources exist, a new one gives %v", err)
	}
	for range 2 {
		r.SetConfigured(map[string]bool{"live": true, "new": true, "dead4095": true}, true)
		for i := range python.Items {
			r.want("new", fmt.Sprint("m", i), 3, i)
		}
		r.want("new", "overflows", 4, 0)
		r.want("dead4095", "a", 5, 0)
		r.want("live", "a", 1, 0)
		r.Save()
		r = start(t, dir)
	}
	r.SetConfigured(map[string]bool{"live": true, "new": true, "dead4095": true, "dead3": true}, true)
	r.want("dead3", "a", 6, 0)
}

func TestDamagedFiles(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "144.openmetrics", "pmdaopenmetrics-ids 1\nsource 5 0 \"web\"\nmetric 5 0 oops\nmetric 5 1 \"b\"\n")
	write(t, dir, "144.0.py", "(lp0\nVcontrol\np1\naVold\np2\naVcu")
	r := start(t, dir)
	r.want("web", "b", 5, 1)
	r.want("old", "a", 1, 0)
	if text := r.log.String(); !strings.Contains(text, "144.openmetrics") || !strings.Contains(text, "144.0.py") {
		t.Errorf("the log does not name both files: %s", text)
	}
}

func TestNamesThatHaveLongGoneMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := start(t, dir)
		spark, serials := must(r.Source("spark")), map[int]bool{}
		for i := range MaxNames {
			if serial := python.Serial(must(r.serve(spark, fmt.Sprint("m", i)))); serial <= pcp.MaxSerial {
				serials[serial] = true
			}
		}
		r.Catalog.Remove("om.spark.m7")
		time.Sleep(40 * time.Minute)
		r.Catalog.Remove("om.spark.m3")
		if _, err := r.serve(spark, "more"); !errors.Is(err, ErrTooMany) || len(serials) != MaxNames {
			t.Errorf("%d usable serials, then %v", len(serials), err)
		}
		r.Save()

		time.Sleep(40 * time.Minute)
		r = start(t, dir)
		r.want("spark", "more", 1, 7)
		if _, err := r.serve(must(r.Source("spark")), "yet more"); !errors.Is(err, ErrTooMany) {
			t.Errorf("with no id that has expired, a name gets %v", err)
		}
		time.Sleep(40 * time.Minute)
		r.want("spark", "m7", 1, 3)
	})
}

func TestDerivedMetricsTakeAnotherClusterOnlyWhenTheFirstIsFull(t *testing.T) {
	r := start(t, t.TempDir())
	r.want("web", "a", 1, 0)
	for item := python.Items - 1; item > 1; item-- {
		r.want("web", fmt.Sprint("h", item, ".p99"), 1, item)
	}
	r.want("web", "b", 1, 1)
	r.want("web", "late.p99", 4091, 0)
	r.want("web", "c", 4091, 1)
}

func FuzzEarlierFile(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/v1.openmetrics"))))
	f.Add(string(must(os.ReadFile("testdata/v2.openmetrics"))))
	f.Add("pmdaopenmetrics-ids 1\nmetric 0 0 \"a\"\nsource 4091 9 \"\"\noverflow 9 9 9\n")
	f.Fuzz(func(t *testing.T, content string) {
		dir := t.TempDir()
		write(t, dir, "144.openmetrics", content)
		first := start(t, dir)
		first.Save()
		second := start(t, dir)
		for cluster, q := range first.owners {
			if again := second.owners[cluster]; (q == nil) != (again == nil) || q != nil && *q != *again {
				t.Errorf("cluster %d belongs to %+v, and after a restart to %+v", cluster, q, again)
			}
		}
	})
}
