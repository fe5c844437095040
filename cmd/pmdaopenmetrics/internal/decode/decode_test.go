package decode

import (
	"bytes"
	"context"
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
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

// A fixture is the source "s" of an agent called "om", and a client.
type fixture struct {
	testing.TB
	*Source
	settings *config.Source
	client   *pmdatest.Client
	chunk    int // the bytes in each write
}

// newFixture takes lines of settings, and files for the state directory.
func newFixture(t testing.TB, settings string, state map[string]string) *fixture {
	t.Helper()
	dir, log, reg := t.TempDir(), slog.New(slog.DiscardHandler), new(pmda.Registry)
	files := map[string]string{"s.url": "file:///unused\n" + settings}
	maps.Copy(files, state)
	for name, content := range files {
		pcplab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	loaded, err := config.Load(config.Entry{Path: filepath.Join(dir, "s.url")}, config.DefaultLimits())
	pcplab.Check(t, err)
	pcplab.Check(t, reg.Register(&pmda.Tree{Prefix: "om", Refresh: func(context.Context, *pmda.Registry) error { return nil }},
		pmda.Func(pmda.Metric{Name: "om.s.zz_always"}, func() int32 { return 1 })))
	client := pmdatest.StartHandler(t, pmda.Agent{Name: "om", Domain: 144, StateDir: dir, Timeout: time.Minute, Logger: log}, reg).Client()
	client.Names("om")

	earlier, err := python.Open(dir, "", 144, log)
	pcplab.Check(t, err)
	catalog, stateDir := registry.Of(reg).State()
	numbers, err := ids.Open(ids.Options{Root: "om", Domain: 144, Catalog: catalog, Dir: stateDir, Python: earlier, Log: log, Expire: time.Hour}).Source("s")
	pcplab.Check(t, err)
	return &fixture{TB: t, Source: New(numbers, reg), settings: loaded, client: client, chunk: 4096}
}

func (f *fixture) read(doc string, open bool) (_ Report, err error) {
	d := f.Begin(f.settings)
	for chunk := range slices.Chunk([]byte(doc), f.chunk) {
		if _, err = d.Write(chunk); err != nil {
			break
		}
	}
	if err == nil {
		err = d.End(open)
	}
	if err == nil {
		d.Commit(nil)
	}
	d.Close()
	return d.Report, err
}

func (f *fixture) load(doc string) {
	f.Helper()
	_, err := f.read(doc, false)
	pcplab.Check(f, err)
}

// show reads a document, and returns what is served then, and anything amiss.
func (f *fixture) show(doc string) string {
	f.Helper()
	report, err := f.read(doc, false)
	if err != nil {
		return err.Error() + "\n"
	}
	served := f.served()
	if report.BadLines+report.Overwritten > 0 {
		served += fmt.Sprintf("%d overwritten, %d bad: %v\n", report.Overwritten, report.BadLines, report.FirstBad)
	}
	return served
}

// served returns a line for each metric, and one for each of its instances without their ids.
func (f *fixture) served() string {
	var b strings.Builder
	for _, name := range slices.Sorted(slices.Values(f.client.Names("om"))) {
		if name == "om.s.zz_always" {
			continue
		}
		desc := f.client.Desc(name)
		help, _ := f.client.Help(name)
		fmt.Fprintf(&b, "%s %v %v %v %q\n", strings.TrimPrefix(name, "om.s."), desc.Type, desc.Sem, desc.Units, strings.TrimSpace(help))
		values := map[pcp.Type]func(*fixture, string) []string{
			pcp.TypeFloat64: samples[float64], pcp.TypeUint64: samples[uint64], pcp.TypeInt32: samples[int32], pcp.TypeString: samples[string],
		}[desc.Type]
		if values != nil {
			b.WriteString(strings.Join(values(f, name), ""))
		}
	}
	return b.String()
}

func samples[T pcp.Native](f *fixture, name string) (lines []string) {
	labels := func(instance string) pcp.Labels {
		return slices.DeleteFunc(f.client.Labels(name, instance), func(l pcp.Label) bool { return l.Name() == "agent" || l.Name() == "source" })
	}
	if f.client.Desc(name).InDom == pcp.NullInDom {
		if f.client.FetchError(name) != nil {
			return nil
		}
		return []string{fmt.Sprintf("  %v %v\n", pmdatest.Fetch[T](f.client, name), labels(""))}
	}
	for instance, value := range pmdatest.FetchInstances[T](f.client, name) {
		lines = append(lines, fmt.Sprintf("  [%s] %v %v\n", strings.TrimLeft(instance, "0123456789 "), value, labels(instance)))
	}
	slices.Sort(lines)
	return lines
}

var documents = []struct{ name, settings, doc, want string }{
	{"a bad line costs only itself", "", "a 1\nb{ 2\nstray text\nc 3", `
a float64 instant none ""
  1 {}
c float64 instant none ""
  3 {}
0 overwritten, 2 bad: line 2: no closing brace
`},
	{"a banner in colour costs only itself", "", "\x1b[1mready\x1b[0m\na 1\nc 3", `
a float64 instant none ""
  1 {}
c float64 instant none ""
  3 {}
0 overwritten, 1 bad: line 1: invalid character in the metric name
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
job_size float64 instant none "Jobs."
  2 {}
other float64 instant none ""
  3 {}
work float64 instant none "Jobs."
  1 {}
`},
	{"declarations go by name", "", "# HELP a A.\n# TYPE a counter\n# TYPE n_count gauge\na 1\nb 2\nn_count 3\n# EOF\n", `
a float64 counter none "A."
  1 {}
b float64 instant none ""
  2 {}
n_count float64 instant none ""
  3 {}
`},
	{"declarations may follow their samples", "", "a 1\n# TYPE a counter\n# HELP a A.", `
a float64 counter none "A."
  1 {}
`},
	{"an empty label is none", "", "a{x=\"1\",y=\"\"} 1\na{x=\"1\"} 2\nb{y=\"\"} 3", `
a float64 instant none ""
  [x:1] 2 {"x":"1"}
b float64 instant none ""
  3 {}
1 overwritten, 0 bad: <nil>
`},
	{"the shorter of two names that clash wins", "", "a:b 1\na 2\nc:d 3\nc.d 4", `
a float64 instant none ""
  2 {}
a_b_08bd8540 float64 instant none ""
  1 {}
c.d float64 instant none ""
  4 {}
c_d_14f7ff54 float64 instant none ""
  3 {}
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
disk.read uint64 counter Kbyte ""
  [sda] 18446744073709551615 {"instance":"0"}
late int32 discrete count ""
  -4 {"a":"1"}
os string discrete none ""
  Linux {"host":"h"}
other float64 instant none ""
  1 {}
0 overwritten, 1 bad: line 4: the value does not fit the metric's integer type
`},
	{"filters", "FILTER: EXCLUDE METRIC go_\nFILTER: EXCLUDE LABEL pid\nFILTER: OPTIONAL LABEL pod\nMAXSERIES: 4", `
go_a 1
{"go_b"} 1
a{pid="1",x="1",pod="p"} 1
a{pid="2",x="1",pod="q"} 2
a 3
b{pid="1"} 4`, `
a float64 instant none ""
  [] 3 {"pod":"p"}
  [x:1] 2 {"pod":"q","x":"1"}
b float64 instant none ""
  4 {}
1 overwritten, 0 bad: <nil>
`},
	{"too many series", "MAXSERIES: 2", "a 1\nb 1\nc 1", `
the document has reached its limit of 2 series (MAXSERIES)
`},
}

func TestDocuments(t *testing.T) {
	for _, c := range documents {
		saved := "\ufeff" + strings.ReplaceAll(c.doc, "\n", " \r\n\t")
		f, bytewise := newFixture(t, c.settings, nil), newFixture(t, c.settings, nil)
		bytewise.chunk = 1
		for i, got := range []string{f.show(c.doc), f.show(c.doc), f.show(saved), bytewise.show(saved), bytewise.show(strings.ReplaceAll(c.doc, "\n", "\r"))} {
			if got != c.want[1:] {
				t.Errorf("%s, reading %d:\n%swant%s", c.name, i, got, c.want)
			}
		}
	}
}

func TestLastLineOfAnOpenReplyNeedsItsEnd(t *testing.T) {
	f := newFixture(t, "", nil)
	for doc, want := range map[string]Report{
		"a 1\nb 12\n": {Series: 2}, "a 1\rb 12\r": {Series: 2}, "a 1\nb 12\n# EOF": {Series: 2}, "a 1\nb 12\n ": {Series: 2},
		"a 1\nb 12": {Series: 1, BadLines: 1}, "a 1\rb 12": {Series: 1, BadLines: 1},
	} {
		got, err := f.read(doc, true)
		if err != nil || got.Series != want.Series || got.BadLines != want.BadLines || got.BadLines > 0 && !errors.Is(got.FirstBad, errCut) {
			t.Errorf("%q gives %+v and %v, want %+v", doc, got, err, want)
		}
	}
}

func TestFailedDocumentChangesNothing(t *testing.T) {
	f := newFixture(t, "MAXSERIES: 3", nil)
	const good = "# TYPE a gauge\na{x=\"1\"} 1\n# PCP b instant none\nb 2\n"
	want := f.show(good)
	if _, err := f.read("# TYPE a counter\na{x=\"1\"} 3\na{x=\"2\"} 4\n# PCP c counter sec\nb 5\nd 6\n", false); err == nil || f.served() != want {
		t.Errorf("after the error %v, the source has\n%swant\n%s", err, f.served(), want)
	}
	if got := f.show(good); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestBodiesThatAreNotText(t *testing.T) {
	f := newFixture(t, "", nil)
	for format, doc := range map[string]string{
		"zstd": "\x28\xb5\x2f\xfd\x04\x58\x61\x00\x00a 1\nb 2\nc 3\n", "gzip": "\x1f\x8b\x08\x00\x00", "deflate": "x\x9cKT0\xe4\x02\x00\x02T\x00\xbd",
		"brotli": "\x8b\x01\x80a 1\n\x03", "protobuf": "\x15\n\x02up\x18\x01\x22\x0b\x12\t\t\x00", "UTF-16": "a\x00 \x001\x00",
	} {
		if got := f.show(doc); !strings.HasPrefix(got, "the document is binary or compressed") {
			t.Errorf("%s gives %s", format, got)
		}
	}
}

func TestStrayTextDisplacesNoMetric(t *testing.T) {
	f := newFixture(t, "", nil)
	f.show("real 1")
	for doc, want := range map[string]string{
		"Error 503\nTry again later":    "the document is mostly bad lines, and has none of the source's metrics",
		"Hello\nthere\nreal 1":          "real float64",
		"renamed 1\nsecond 2\nbad line": "renamed float64",
	} {
		if got := f.show(doc); !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", doc, got, want)
		}
	}
}

func TestLongTextIsLimited(t *testing.T) {
	f := newFixture(t, "FILTER: EXCLUDE LABEL dropped\nMETADATA: text string - instant none", nil)
	most := strings.Repeat("x", maxText-1)
	for line, want := range map[string]error{
		`a{v="` + most + `"} 1`: nil, `a{v="x` + most + `"} 1`: errLongLabels, `a{dropped="xx` + most + `"} 1`: nil,
		"text x" + most: nil, "text xx" + most: errLongValue,
	} {
		if report, err := f.read("ok 1\n"+line, false); err != nil || !errors.Is(report.FirstBad, want) {
			t.Errorf("%.20s... gives %v and %v, want %v", line, err, report.FirstBad, want)
		}
	}
	const maxHelp = 16 << 10
	report, err := f.read("# HELP b x"+strings.Repeat("é", maxHelp)+"\nb 1", false)
	if err != nil || f.metrics["b"].Help != "x"+strings.Repeat("é", maxHelp/2-1) || len(report.Warnings) != 1 {
		t.Errorf("long help gives %v and the warnings %v", err, report.Warnings)
	}
}

func TestCarriedMetricsKeepThePythonAgentsQuirks(t *testing.T) {
	f := newFixture(t, "", map[string]string{
		"144.0.py":    "(lVcontrol\naVs\na.",
		"144.1.py":    "(lVn_count\naVheir\na.",
		"144.5120.py": "(lVp:C:\\u005c\\u005cx\naVp:Z\xc3\xbcrich\na.I01\n.",
	})
	got := f.show(`# TYPE n_count gauge
n_count{p="Zürich"} 1
n_count{p="C:\\x"} 2
n_count{p="Genève"} 3
# TYPE new_count gauge
new_count 4
# TYPE parent counter
heir 5`)
	if want := `heir float64 counter none ""
  5 {}
n_count float64 counter none ""
  [p:C:\\x] 2 {"p":"C:\\x"}
  [p:Genève] 3 {"p":"Genève"}
  [p:ZÃ¼rich] 1 {"p":"Zürich"}
new_count float64 instant none ""
  4 {}
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestCarriedInstanceKeepsItsEmptyLabel(t *testing.T) {
	f := newFixture(t, "", map[string]string{"144.0.py": "(lVcontrol\naVs\na.", "144.1.py": "(lVa\na.", "144.5120.py": "(lVx:0\naVx:1 y:\na.I01\n."})
	for _, doc := range []string{`a{x="1",y=""} 1`, `a{x="1"} 1`} {
		f.show(doc + "\na{x=\"2\",y=\"\"} 2")
		if got := pmdatest.FetchInstances[float64](f.client, "om.s.a"); !maps.Equal(got, map[string]float64{"1 x:1 y:": 1, "2 x:2": 2}) {
			t.Errorf("%s gives %v", doc, got)
		}
	}
}

func TestDerivedMetricsGiveWayAndLeaveTheIDsOfSamples(t *testing.T) {
	f := newFixture(t, "", nil)
	const buckets = "# TYPE w histogram\nw_bucket{le=\"1\"} 1\nw_bucket{le=\"+Inf\"} 1\n"
	f.load(buckets + "w_count 1\nw:p99 7\n")
	f.load(buckets + "w_count 1\nw:p99 7\nlater 1\n")
	if id := f.client.Desc("om.s.later").PMID; id != pcp.NewPMID(144, 1, 3) || pmdatest.Fetch[float64](f.client, "om.s.w.p99") != 7 {
		t.Errorf("the fourth sample has the id %v, or the third has lost its name", id)
	}
	if names := f.client.Names("om.s.w"); len(names) != 8 || !slices.Contains(f.client.Names("om"), "om.s."+promname.Fallback("w.p99")) {
		t.Errorf("the names are %q", f.client.Names("om"))
	}
	if got := f.show(buckets); strings.Contains(got, "p50") {
		t.Errorf("without a count, the source has\n%s", got)
	}
}

func TestNamesThatKeepChangingAreServedForGood(t *testing.T) {
	f := newFixture(t, "", nil)
	application := func(n int) string {
		var doc strings.Builder
		for i := range ids.MaxNames / 2 {
			fmt.Fprintf(&doc, "app%d_m%d %d\n", n, i, n)
		}
		return doc.String()
	}
	f.load(application(1))
	f.load(application(2))
	const third = "# TYPE app3 counter\napp3 3\n"
	if report, err := f.read(third, false); err != nil || len(report.Problems) != 1 || !strings.Contains(report.Problems[0], ids.ErrTooMany.Error()) {
		t.Fatalf("before any name has expired, a new one gives %v and %q", err, report.Problems)
	}
	f.ids.Expire = time.Nanosecond
	f.load(third)
	if id := f.client.Desc("om.s.app3").PMID; id != pcp.NewPMID(144, 1, 0) || pmdatest.Fetch[float64](f.client, "om.s.app3") != 3 {
		t.Errorf("the new name has the id %v, or a wrong value", id)
	}
}

// Whatever came before, a document must be served as its own lines say, and leave nothing else behind.
func TestHistoryDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	f := newFixture(t, "FILTER: EXCLUDE LABEL y\nMAXSERIES: 20", nil)
	var lines [][3]int
	want := map[string]int{}
	for round := range 300 {
		for range random.IntN(4) {
			lines = slices.Insert(lines, random.IntN(len(lines)+1), [3]int{random.IntN(4), random.IntN(4), random.IntN(2)})
		}
		lines = slices.DeleteFunc(lines, func([3]int) bool { return random.IntN(13) == 0 })
		doc, values := "", map[string]int{}
		for _, l := range lines {
			value := random.IntN(100)
			doc += fmt.Sprintf("m%d{x=\"%d\",y=\"%d\"} %d\n", l[0], l[1], l[2], value)
			values[fmt.Sprintf("om.s.m%d x:%d", l[0], l[1])] = value
		}
		f.chunk = 1 + random.IntN(100)
		if _, err := f.read(doc, false); (err != nil) != (len(lines) > 20) {
			t.Fatalf("round %d: %d lines give %v", round, len(lines), err)
		} else if err == nil {
			want = values
		}
		got := map[string]int{}
		for _, name := range slices.DeleteFunc(f.client.Names("om"), func(name string) bool { return name == "om.s.zz_always" }) {
			for instance, value := range pmdatest.FetchInstances[float64](f.client, name) {
				got[name+strings.TrimLeft(instance, "0123456789")] = int(value)
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("round %d: got %v, want %v", round, got, want)
		}
	}
}

func TestKnownSeriesCostsNoAllocation(t *testing.T) {
	f := newFixture(t, "", nil)
	doc := largeDocument(1, 100)
	f.load(string(doc))
	d := f.Begin(f.settings)
	defer d.Close()
	comments, samples, _ := bytes.Cut(doc, []byte("counter"))
	_, err := d.Write(comments)
	// The count is of the whole process, so it takes many runs to outweigh a save in the background.
	if allocs := testing.AllocsPerRun(1000, func() { _, err = d.Write(samples) }); allocs > 0 || err != nil {
		t.Errorf("%v allocations, and the error %v", allocs, err)
	}
}

func FuzzDocument(f *testing.F) {
	for _, c := range documents {
		f.Add(c.doc, uint8(3))
	}
	f.Fuzz(func(t *testing.T, doc string, chunk uint8) {
		s := newFixture(t, "", nil)
		// A first reading may skip bad lines that later ones know the metric of.
		_, _ = s.read(doc, false)
		second, secondErr := s.read(doc, false)
		s.chunk = int(chunk) + 1
		if third, thirdErr := s.read(doc, false); fmt.Sprint(second, secondErr) != fmt.Sprint(third, thirdErr) {
			t.Errorf("read as %v, %v and then as %v, %v", second, secondErr, third, thirdErr)
		}
	})
}

func largeDocument(names, series int) (doc []byte) {
	for m := range names {
		doc = fmt.Appendf(doc, "# HELP m%d_total Help.\n# TYPE m%[1]d_total counter\n", m)
		for i := range series {
			doc = fmt.Appendf(doc, "m%d_total{code=\"%d\",method=\"GET\",path=\"/api/v1/item/%d\"} %d\n", m, 200+i%5, i, i*1000+m)
		}
	}
	return doc
}

func BenchmarkDocument(b *testing.B) {
	doc := string(largeDocument(500, 100))
	for name, same := range map[string]bool{"first": false, "later": true} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, "", nil)
			b.ReportAllocs()
			for b.Loop() {
				if !same {
					f.settings = new(*f.settings) // This makes all series new.
				}
				if report, err := f.read(doc, false); err != nil || report.Series != 50_000 {
					b.Fatal(report.Series, err)
				}
			}
		})
	}
}
