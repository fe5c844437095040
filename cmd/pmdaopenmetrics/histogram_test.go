package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestPmloggerRecordsEachIntervalsPercentile(t *testing.T) {
	t.Parallel()
	series := func(route string, fast, slow int) string {
		return fmt.Sprintf(`wait_seconds_bucket{route=%[1]q,le="0.1"} %[2]d
wait_seconds_bucket{route=%[1]q,le="1"} %[2]d
wait_seconds_bucket{route=%[1]q,le="2"} %[3]d
wait_seconds_bucket{route=%[1]q,le="+Inf"} %[3]d
wait_seconds_sum{route=%[1]q} %[3]d
wait_seconds_count{route=%[1]q} %[3]d
`, route, fast, fast+slow)
	}
	const head = "# HELP wait_seconds Time to answer.\n# TYPE wait_seconds histogram\n"
	app := newExporter(t, head+series("/a", 180, 20)+series("/gone", 0, 0))
	daemon := startGo(t, newTree(t, files{"app.url": app.URL}), "--max-age", "0", "-t", "60")
	await(t, daemon, "-dflt openmetrics.app.wait_seconds.p99", "Time to answer.: 99th", "Units: sec", `"0 route:/a"] value 1.9`, `"route":"/a"`, `"source":"app"`)
	logger := daemon.Record(t, "openmetrics.app")
	logger.Await(t, "value 1.9", "openmetrics.app.wait_seconds.all.p99")

	app.doc.Store(head + series("/a", 280, 20) + series("/gone", 100, 0))
	logger.Await(t, "value 400", "openmetrics.app.wait_seconds.all.count")
	app.doc.Store(head + series("/a", 280, 120) + "later 1\n")
	logger.Await(t, "value 500", "openmetrics.app.wait_seconds.all.count")
	await(t, daemon, "-mf openmetrics.app", "later PMID: 144.1.3", `"0.1-1"] value 0`, `"1-2"] value 120`)

	archive := logger.Finish(t)
	for name, want := range map[string]string{"all.p99": "1.9, 0.099, 1.99", "all.count": "200, 400, 500"} {
		if got := replayed(t, daemon, archive, "openmetrics.app.wait_seconds."+name); got != want {
			t.Errorf("%s replays as %q, want %q", name, got, want)
		}
	}
}

// promtool is told to expect nothing of each query, and so prints what it got.
var promtoolResult = regexp.MustCompile(`\{([^}]*)\} ([-+.\dE]+)`)

func TestPercentilesAreThoseOfPrometheus(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	const series = 40
	random := rand.New(rand.NewPCG(1, 2))
	doc, inputs := "# TYPE wait histogram\n", ""
	for i := range series {
		count := 0
		for b, bound := range []string{"0.005", "0.1", "1", "2.5", "1e+06", "+Inf"} {
			// Most series have empty buckets, and some have their last observations beyond all bounds.
			if random.IntN(2) == 0 || b == i%6 {
				count += 1 + random.IntN(2000>>(b*(i%3)))
			}
			sample := fmt.Sprintf(`wait_bucket{i="%d",le=%q}`, i, bound)
			doc, inputs = doc+fmt.Sprintln(sample, count), inputs+fmt.Sprintf("  - {series: '%s', values: '%d'}\n", sample, count)
		}
		doc += fmt.Sprintf("wait_count{i=\"%d\"} %d\n", i, count)
	}
	tree := newTree(t, files{"app.url": newExporter(t, doc).URL})
	daemon := startGo(t, tree, "-t", "60")
	awaitScraped(t, daemon)

	for part, query := range map[string]string{
		"p50": "0.5, wait_bucket", "p90": "0.9, wait_bucket", "p99": "0.99, wait_bucket",
		"all.p50": "0.5, sum by (le) (wait_bucket)", "all.p90": "0.9, sum by (le) (wait_bucket)", "all.p99": "0.99, sum by (le) (wait_bucket)",
	} {
		rules := tree.WriteFile(t, "test.yaml", "tests:\n- interval: 1m\n  input_series:\n"+inputs+"  promql_expr_test:\n  - expr: histogram_quantile("+query+")\n")
		out, _ := pcplab.NeedPrograms(t, "promtool").Command(t.Context(), "promtool", "test", "rules", rules).CombinedOutput()
		theirs, ours := promtoolResult.FindAllStringSubmatch(string(out), -1), valuesByID(t, daemon, "openmetrics.app.wait."+part)
		if len(theirs) != len(ours) || len(ours) == 0 {
			t.Fatalf("%s has %d values, and promtool prints:\n%s", part, len(ours), out)
		}
		for _, result := range theirs {
			id, err := strconv.Atoi(strings.Trim(result[1], `i="`))
			if err != nil {
				id = int(pcp.NoInstance)
			}
			if want, _ := strconv.ParseFloat(result[2], 64); math.Abs(ours[id]-want) > 1e-9*want {
				t.Errorf("%s{%s} is %v, and in Prometheus %v", part, result[1], ours[id], want)
			}
		}
	}
}

func dial(t *testing.T, daemon *pcplab.PMCD) *pmcd.Client {
	t.Helper()
	c, err := pmcd.Dial(t.Context(), "unix", daemon.Socket(), pmcd.Options{Timeout: pcplab.Timeout})
	pcplab.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// valuesByID returns what a new client is given for a metric.
func valuesByID(t *testing.T, daemon *pcplab.PMCD, name string) map[int]float64 {
	t.Helper()
	c := dial(t, daemon)
	desc, err := c.Metric(t.Context(), name)
	pcplab.Check(t, err)
	samples, err := c.Samples(t.Context(), desc)
	pcplab.Check(t, err)
	values := map[int]float64{}
	for _, s := range samples {
		values[int(s.Instance)], _ = s.Value.Float64()
	}
	return values
}
