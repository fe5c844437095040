package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/pcp"
)

// newStore returns a Store for the source "s", with lines of settings and files in its state directory.
func newStore(t testing.TB, settings string, state map[string]string) *Store {
	t.Helper()
	dir := t.TempDir()
	files := map[string]string{"s.url": "file:///unused\n" + settings}
	maps.Copy(files, state)
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	source, err := config.Load(config.Entry{Path: filepath.Join(dir, "s.url")}, config.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	ledger, err := ids.Open(dir, 144, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ledger.Close)
	numbers, err := ledger.Source("s")
	if err != nil {
		t.Fatal(err)
	}
	return New(source, numbers)
}

// show updates s, and returns a line for each metric, each sample and anything amiss.
func show(t testing.TB, s *Store, doc string) string {
	t.Helper()
	report, err := s.Update(t.Context(), []byte(doc))
	if err != nil {
		return err.Error() + "\n"
	}
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.metrics)) {
		m := s.metrics[name]
		fmt.Fprintln(&b, m.Name, m.Desc.Type, m.Desc.Sem, m.Desc.Units, m.Labels, fmt.Sprintf("%q", m.Help))
		for _, sample := range m.Samples {
			value := map[pcp.Type]any{
				pcp.TypeFloat64: sample.Float64(), pcp.TypeUint64: sample.Uint64(), pcp.TypeInt32: sample.Int32(), pcp.TypeString: sample.Text(),
			}[m.Desc.Type]
			fmt.Fprintf(&b, "  [%s] %v %v\n", sample.Instance, value, s.Labels(sample))
		}
	}
	if report.BadLines+report.Overwritten > 0 {
		fmt.Fprintf(&b, "%d overwritten, %d bad: %v\n", report.Overwritten, report.BadLines, report.FirstBad)
	}
	return b.String()
}

var documents = []struct{ name, settings, doc, want string }{
	{"a bad line costs only itself", "", "a 1\nb{ 2\nstray text\nc 3", `
a float64 instant none {} ""
  [] 1 {}
c float64 instant none {} ""
  [] 3 {}
0 overwritten, 2 bad: line 2: no closing brace
`},
	{"an error page fails", "", "<html>\n<p>Sign in</p>", `
the document is an HTML or XML page, and not metrics
`},
	{"a page fails though a line looks like a sample", "", "<p>\nError 404\n</p>", `
the document is an HTML or XML page, and not metrics
`},
	{"prose fails", "", "Error 404 page not found", `
the document has no valid sample: line 1: the text after the value is neither a timestamp nor an exemplar
`},
	{"help goes to the names that it is meant for", "", "# HELP job Jobs.\nwork 1\njob_size 2\nother 3", `
job_size float64 instant none {} "Jobs."
  [] 2 {}
other float64 instant none {} ""
  [] 3 {}
work float64 instant none {} "Jobs."
  [] 1 {}
`},
	{"declarations go by name", "", "# HELP a A.\n# TYPE a counter\n# TYPE n_count gauge\na 1\nb 2\nn_count 3\n# EOF\n", `
a float64 counter none {} "A."
  [] 1 {}
b float64 instant none {} ""
  [] 2 {}
n_count float64 instant none {} ""
  [] 3 {}
`},
	{"PCP comments", "METADATA: late 32 PM_INDOM_NULL discrete count", `
# PCP5 disk.read 60.0.4 u64 60.1 counter Kbyte
disk_read{instname="sda",instance="0"} 18446744073709551615
disk_read{instname="sdb"} 1.5
other 1
# PCP5 os 1.2.3 string PM_INDOM_NULL discrete none
os{host="h"} Linux
# PCP ignored counter sec
late{a="1"} -4`, `
disk.read uint64 counter Kbyte {} ""
  [sda] 18446744073709551615 {"instance":"0"}
late int32 discrete count {"a":"1"} ""
  [] -4 {"a":"1"}
os string discrete none {"host":"h"} ""
  [] Linux {"host":"h"}
other float64 instant none {} ""
  [] 1 {}
0 overwritten, 1 bad: line 4: the value does not fit the metric's integer type
`},
	{"filters", "FILTER: EXCLUDE METRIC go_\nFILTER: EXCLUDE LABEL pid\nFILTER: OPTIONAL LABEL pod\nMAXSERIES: 4", `
go_a 1
{"go_b"} 1
a{pid="1",x="1",pod="p"} 1
a{pid="2",x="1",pod="q"} 2
a 3
b{pid="1"} 4`, `
a float64 instant none {"pod":"p"} ""
  [x:1] 2 {"x":"1","pod":"q"}
  [] 3 {}
b float64 instant none {} ""
  [] 4 {}
1 overwritten, 0 bad: <nil>
`},
	{"too many series", "MAXSERIES: 2", "a 1\nb 1\nc 1", `
the document has more than 2 series (MAXSERIES)
`},
}

func TestDocuments(t *testing.T) {
	for _, c := range documents {
		saved := "\ufeff" + strings.ReplaceAll(c.doc, "\n", " \r\n\t")
		s := newStore(t, c.settings, nil)
		for i, got := range []string{show(t, s, c.doc), show(t, s, c.doc), show(t, s, saved), show(t, newStore(t, c.settings, nil), saved)} {
			if got != c.want[1:] {
				t.Errorf("%s, reading %d:\n%swant%s", c.name, i, got, c.want)
			}
		}
	}
}

func TestBodiesThatAreNotText(t *testing.T) {
	for doc, want := range map[string]string{
		"\x28\xb5\x2f\xfd\x04\x58\x61\x00\x00a 1\nb 2\nc 3\n": "the document is still compressed, with zstd",
		"\x1f\x8b\x08\x00\x00":                                "the document is still compressed, with gzip",
		"x\x9cKT0\xe4\x02\x00\x02T\x00\xbd":                   "the document is still compressed, with deflate",
		"\x8b\x01\x80a 1\n\x03":                               "the document is binary or compressed",
		"\x15\n\x02up\x18\x01\x22\x0b\x12\t\t\x00":            "the document is binary or compressed",
		"a\x00 \x001\x00":                                     "the document is binary or compressed",
	} {
		if got := show(t, newStore(t, "", nil), doc); !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", doc, got, want)
		}
	}
}

func TestStrayTextDisplacesNoMetric(t *testing.T) {
	s := newStore(t, "", nil)
	if _, err := s.ids.Slot("real"); err != nil {
		t.Fatal(err)
	}
	for doc, want := range map[string]string{
		"Error 503\nTry again later":    "the document is mostly bad lines, and has none of the source's metrics",
		"Hello\nthere\nreal 1":          "real float64",
		"renamed 1\nsecond 2\nbad line": "renamed float64",
	} {
		if got := show(t, s, doc); !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", doc, got, want)
		}
	}
}

func TestLongTextIsLimited(t *testing.T) {
	s := newStore(t, "FILTER: EXCLUDE LABEL dropped\nMETADATA: text string - instant none", nil)
	most := strings.Repeat("x", maxText-1)
	for line, want := range map[string]error{
		`a{v="` + most + `"} 1`: nil, `a{v="x` + most + `"} 1`: errLongLabels, `a{dropped="xx` + most + `"} 1`: nil,
		"text x" + most: nil, "text xx" + most: errLongValue,
	} {
		if report, err := s.Update(t.Context(), []byte("ok 1\n"+line)); err != nil || !errors.Is(report.FirstBad, want) {
			t.Errorf("%.20s... gives %v and %v, want %v", line, err, report.FirstBad, want)
		}
	}
	report, err := s.Update(t.Context(), []byte("# HELP b x"+strings.Repeat("é", maxHelp)+"\nb 1"))
	if err != nil || s.metrics["b"].Help != "x"+strings.Repeat("é", maxHelp/2-1) || len(report.Warnings) != 1 {
		t.Errorf("long help gives %v and the warnings %v", err, report.Warnings)
	}
}

func TestCarriedMetricsKeepThePythonAgentsQuirks(t *testing.T) {
	s := newStore(t, "", map[string]string{
		"144.0.py":    "(lVcontrol\naVs\na.",
		"144.1.py":    "(lVn_count\naVheir\na.",
		"144.5120.py": "(lVp:C:\\u005c\\u005cx\naVp:Z\xc3\xbcrich\na.I01\n.",
	})
	got := show(t, s, `# TYPE n_count gauge
n_count{p="Zürich"} 1
n_count{p="C:\\x"} 2
n_count{p="Genève"} 3
# TYPE new_count gauge
new_count 4
# TYPE parent counter
heir 5`)
	if want := `heir float64 counter none {} ""
  [] 5 {}
n_count float64 counter none {} ""
  [p:ZÃ¼rich] 1 {"p":"Zürich"}
  [p:C:\\x] 2 {"p":"C:\\x"}
  [p:Genève] 3 {"p":"Genève"}
new_count float64 instant none {} ""
  [] 4 {}
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

// Whatever came before, a document must read as it does in an empty Store, and leave nothing else behind.
func TestHistoryDoesNotMatter(t *testing.T) {
	const settings = "FILTER: EXCLUDE LABEL y\nMAXSERIES: 20"
	random := rand.New(rand.NewPCG(3, 4))
	s, fresh := newStore(t, settings, nil), newStore(t, settings, nil)
	var lines []string
	live := map[*Metric]bool{}
	for round := range 1000 {
		for range random.IntN(4) {
			line := fmt.Sprintf(`m%d{x="%d",y="%d"}`, random.IntN(4), random.IntN(4), random.IntN(2))
			lines = slices.Insert(lines, random.IntN(len(lines)+1), line)
		}
		lines = slices.DeleteFunc(lines, func(string) bool { return random.IntN(15) == 0 })
		doc := ""
		for _, line := range lines {
			doc += fmt.Sprintln(line, random.IntN(100))
		}
		report, _ := s.Update(t.Context(), []byte(doc))
		for _, m := range report.Gone {
			delete(live, m)
		}
		for _, m := range report.Changed {
			live[m] = true
		}

		fresh = New(&config.Source{Rules: *fresh.filter.rules, Limits: config.Limits{MaxSeries: 20}}, fresh.ids)
		if got, want := show(t, s, doc), show(t, fresh, doc); got != want {
			t.Fatalf("round %d:\n%swant\n%s", round, got, want)
		}
		if instances(s) != instances(fresh) || len(s.series) != len(fresh.series) || len(live) != len(s.metrics) {
			t.Fatalf("round %d: %d instances, %d series, %d metrics of which %d were reported", round, instances(s), len(s.series), len(s.metrics), len(live))
		}
	}
}

func instances(s *Store) (n int) {
	for _, m := range s.metrics {
		n += len(m.instances)
	}
	return n
}

func FuzzUpdate(f *testing.F) {
	for _, c := range documents {
		f.Add(c.doc)
	}
	f.Fuzz(func(t *testing.T, doc string) {
		s := newStore(t, "", nil)
		// A first reading may skip bad lines that later ones know the metric of.
		show(t, s, doc)
		if second, third := show(t, s, doc), show(t, s, doc); second != third {
			t.Errorf("read as\n%sand then as\n%s", second, third)
		}
	})
}

func BenchmarkUpdate(b *testing.B) {
	var doc bytes.Buffer
	for m := range 500 {
		fmt.Fprintf(&doc, "# HELP m%d_total Help.\n# TYPE m%d_total counter\n", m, m)
		for i := range 100 {
			fmt.Fprintf(&doc, "m%d_total{code=\"%d\",method=\"GET\",path=\"/api/v1/item/%d\"} %d\n", m, 200+i%5, i, i*1000+m)
		}
	}
	for name, same := range map[string]bool{"first": false, "later": true} {
		b.Run(name, func(b *testing.B) {
			s := newStore(b, "", nil)
			b.ReportAllocs()
			for b.Loop() {
				if !same {
					s = New(&config.Source{Limits: config.DefaultLimits()}, s.ids)
				}
				if report, err := s.Update(b.Context(), doc.Bytes()); err != nil || report.Series != 50_000 {
					b.Fatal(report.Series, err)
				}
			}
		})
	}
}
