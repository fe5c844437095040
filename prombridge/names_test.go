package prombridge_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
)

var oddNames = []string{
	"plain", "job:rate:5m", "_hidden", "9lives", "温度", "湿度", "with space", "", ":", "nul\x00", "bad\xff", "end.",
	"a", "a:b", "a.b", "a.b.c", "x-y", "x_y", "x/y", "x_hidden", strings.Repeat("long", 500),
}

// served returns the name and descriptor under which each of oddNames is served.
func served(t *testing.T, c *pmdatest.Client) (map[string]string, map[string]pcp.Desc) {
	t.Helper()
	names, descs := map[string]string{}, map[string]pcp.Desc{}
	for _, name := range c.Names("app") {
		names[oddNames[int(pmdatest.Fetch[float64](c, name))]], descs[name] = name, c.Desc(name)
	}
	return names, descs
}

func TestOddNamesInAnyOrder(t *testing.T) {
	t.Parallel()
	var families []*dto.MetricFamily
	for i, name := range oddNames {
		families = append(families, gauge(name, value(float64(i))))
	}
	srv, c := serve(t, new(script).set(nil, families...))
	names, descs := served(t, c)
	if len(names) != len(oddNames) {
		t.Fatalf("%d of %d families are served: %q", len(names), len(oddNames), names)
	}
	for original, want := range map[string]string{
		"plain": "app.plain", "job:rate:5m": "app.job.rate.5m", "9lives": "app.x9lives", "with space": "app.with_space",
		"a.b.c": "app.a.b.c", "x_y": "app.x_y", "x_hidden": "app.x_hidden", "a": "app.a_e40c292c", "a:b": "app.a_b_08bd8540",
	} {
		if names[original] != want {
			t.Errorf("%q is served as %s, want %s", original, names[original], want)
		}
	}
	if labels := c.Labels(names["温度"], "").String(); !strings.Contains(labels, `"original_name":"温度"`) {
		t.Errorf("labels are %s", labels)
	}
	wantLog(t, srv, "metric renamed", "app.a_b_08bd8540")
	srv.Restart()
	if _, again := served(t, c); !maps.Equal(again, descs) {
		t.Errorf("after a restart: %v, want %v", again, descs)
	}

	// Each of these agents starts with no state, and meets the families one by one.
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		families = slices.Clone(families)
		random.Shuffle(len(families), func(i, j int) { families[i], families[j] = families[j], families[i] })
		g := new(script)
		srv, c := serve(t, g)
		for n := 1; n <= len(families); n++ {
			g.set(nil, families[:n]...)
			c = srv.Client() // One that has waited long for refreshes is spared further ones.
			if got := c.Names("app"); len(got) != n {
				t.Fatalf("%d families have the names %q", n, got)
			}
		}
		if gotNames, gotDescs := served(t, c); !maps.Equal(gotNames, names) || !maps.Equal(gotDescs, descs) {
			t.Fatalf("in another order: %q, want %q", gotNames, names)
		}
	}
}

func TestNameTakenByHistogramOrProgram(t *testing.T) {
	t.Parallel()
	histogram := family("h", dto.MetricType_HISTOGRAM, &dto.Metric{Histogram: &dto.Histogram{SampleCount: new(uint64(1))}})
	_, c := serve(t, new(script).set(nil, histogram, gauge("h_count", value(2)), gauge("own", value(3))),
		pmda.Func(pmda.Metric{Name: "app.own"}, func() float64 { return 4 }))
	var got []float64
	for _, name := range c.Names("app") {
		if strings.HasPrefix(name, "app.h_count") || strings.HasPrefix(name, "app.own") {
			got = append(got, pmdatest.Fetch[float64](c, name))
		}
	}
	if slices.Sort(got); !slices.Equal(got, []float64{1, 2, 3, 4}) {
		t.Errorf("values are %v, want 1 to 4", got)
	}
}

func TestLabelSetsNeverShareAnInstance(t *testing.T) {
	t.Parallel()
	sets := [][]string{
		{}, {"a", ""}, {"a", "1", "b", "2"}, {"a", "1,b:2"}, {"a", "1 b:2"}, {"a", "1%20b:2"}, {"a", "1_b:2"}, {"a:1", "x"}, {"a", "1:x"},
		{"a", "line\nbreak"}, {"a", "nul\x00"}, {"a", `nul\0`}, {"a", "\xfe"}, {"a", "\xff"}, {"a", `"quoted"`}, {"a", "日本"},
		{"a.b", "1", "a_b", "2", "a-b", "3"}, {"_x", "1"}, {"x_x", "1"}, {"1st", "1"}, {"名前", "1"}, {"", "1"}, {strings.Repeat("n", 300), "1"},
	}
	f := gauge("g")
	for i, set := range sets {
		f.Metric = append(f.Metric, value(float64(i), set...))
	}
	srv, c := serve(t, new(script).set(nil, f))
	got := pmdatest.FetchInstances[float64](c, "app.g")
	if len(got) != len(sets) {
		t.Fatalf("%d instances for %d label sets: %v", len(got), len(sets), got)
	}
	for instance, i := range got {
		set, labels := sets[int(i)], c.Labels("app.g", instance)
		if len(labels) != len(set)/2+1 {
			t.Errorf("%q has the labels %v", set, labels)
		}
		for pair := range slices.Chunk(set, 2) {
			if !slices.ContainsFunc(labels, func(l pcp.Label) bool { return l.Text() == strings.ToValidUTF8(pair[1], "\ufffd") }) {
				t.Errorf("%v lacks the value %q", labels, pair[1])
			}
		}
	}
	srv.Check()
}

func TestLongTextIsCut(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("é", 1<<20)
	f := gauge("g", value(1, "a", huge+"1"), value(2, "a", huge+"2"))
	f.Help = new("one line\n" + huge)
	_, c := serve(t, new(script).set(nil, f))
	got := pmdatest.FetchInstances[float64](c, "app.g")
	if len(got) != 2 {
		t.Errorf("%d values, want both", len(got))
	}
	for instance := range got {
		text, _ := strings.CutPrefix(instance, "a:")
		if len(text) > 4096 || !strings.Contains(text, "é...") || !strings.Contains(c.Labels("app.g", instance).String(), `"a":"`+text+`"`) {
			t.Errorf("an instance's name has %d bytes, and ends with %q", len(instance), instance[len(instance)-30:])
		}
	}
	if _, long := c.Help("app.g"); len(long) < 16_000 || len(long) > 16<<10 || !strings.HasSuffix(long, "é") {
		t.Errorf("the help has %d bytes", len(long))
	}
}

func TestTooManyLabelsCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	var many []string
	for i := range 300 {
		many = append(many, "l"+strconv.Itoa(i), "v")
	}
	srv, c := serve(t, new(script).set(nil, gauge("g", value(1, many...), value(2, "a", "b"))))
	if got := pmdatest.FetchInstances[float64](c, "app.g"); len(got) != 2 {
		t.Errorf("%d values, want both", len(got))
	}
	if labels := c.Labels("app.g", "a:b").String(); !strings.Contains(labels, `"a":"b"`) {
		t.Errorf("labels are %s", labels)
	}
	wantLog(t, srv, "labels")
}
