package prombridge_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
	"github.com/pmdago/pmda/pmdatest"
	"github.com/pmdago/pmda/prombridge"
)

// The ends of second names, for a gauge with instances and a counter without.
const (
	labelled = "_shape_4fc5b0ef"
	counted  = "_shape_27034981"
)

func TestFamilyGainsLabels(t *testing.T) {
	t.Parallel()
	g := new(script).set(nil, gauge("x", value(1)))
	srv, c := serve(t, g)
	desc := c.Desc("app.x")

	g.set(nil, gauge("x", value(3), value(4, "a", "b")))
	wantNames(t, c, "app.x", "app.x"+labelled)
	wantValue(t, c, "app.x", 3)
	wantValues(t, c, "app.x"+labelled, values{"a:b": 4})
	wantLog(t, srv, shape.Message, "app.x"+labelled)
	if labels := c.Labels("app.x"+labelled, "a:b").String(); !strings.Contains(labels, `"original_name":"x"`) {
		t.Errorf("labels are %s", labels)
	}

	g.set(nil, gauge("x", value(5, "a", "b")))
	wantNames(t, c, "app.x"+labelled)
	srv.Restart()
	wantNames(t, c, "app.x"+labelled)
	if got := c.Desc("app.x"); got != desc {
		t.Errorf("the descriptor was %v, and is %v", desc, got)
	}

	g.set(nil, gauge("x", value(6)))
	wantNames(t, c, "app.x")
	wantValue(t, c, "app.x", 6)
}

func TestFamilyChangesTypeAndIsAccepted(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp) // pmdatest keeps the agent's state there.
	g := new(script).set(nil, gauge("x", value(1)))
	edited := agent
	edited.Cleanup = func() {
		catalogues, _ := filepath.Glob(temp + "/*/*.catalog")
		for _, path := range catalogues {
			text, err := os.ReadFile(path)
			pcplab.Check(t, err)
			pcplab.Check(t, os.WriteFile(path, regexp.MustCompile(`.* "app\.x" .*\n`).ReplaceAll(text, nil), 0o600))
		}
	}
	srv := pmdatest.Start(t, edited, func(_ context.Context, r *pmda.Registry) error { return r.Register(prombridge.New("app", g)) })
	c := srv.Client()
	wantValue(t, c, "app.x", 1)

	g.set(nil, family("x", dto.MetricType_COUNTER, value(2)))
	wantNames(t, c, "app.x"+counted)
	wantValue(t, c, "app.x"+counted, 2)
	wantDesc(t, c, "app.x", pcp.Instant, 0)

	srv.Restart() // Cleanup deletes the metric's line.
	wantNames(t, c, "app.x")
	wantValue(t, c, "app.x", 2)
	wantDesc(t, c, "app.x", pcp.Counter, pcp.Count)
}

// A summary's quantiles would have an instance domain of another name.
func TestInstanceDomainOutlivesAChangeOfType(t *testing.T) {
	t.Parallel()
	g := new(script).set(nil, gauge("x", value(1, "a", "b")))
	srv, c := serve(t, g)
	desc := c.Desc("app.x")
	g.set(nil, family("x", dto.MetricType_SUMMARY, &dto.Metric{Summary: &dto.Summary{
		Quantile: []*dto.Quantile{{Quantile: new(0.5), Value: new(7.0)}},
	}}))
	for range 2 {
		wantNames(t, c, "app.x", "app.x_count", "app.x_sum")
		wantValues(t, c, "app.x", values{"quantile:0.5": 7})
		if got := c.Desc("app.x"); got != desc {
			t.Errorf("the descriptor was %v, and is %v", desc, got)
		}
		srv.Restart()
	}
}

// Each family here changes in its own way. pmval finds damage that pmlogcheck misses.
func TestChangesOfShapeLeaveTheArchiveWhole(t *testing.T) {
	t.Parallel()
	g := new(script).set(nil,
		gauge("loses", value(101, "a", "p")), gauge("gains", value(102)), gauge("gains_later", value(103)),
		gauge("mixed", value(104), value(105, "q", "a"), value(106, "q", "b")), gauge("counts", value(107)))
	d := behindPMCD(t, g)
	logger := d.Record(t, "app")
	logger.Await(t, "value 101")

	gains := gauge("gains", value(210, "a", "p"), value(220, "a", "q"))
	g.set(nil, gains)
	logger.Await(t, "value 220")
	logger.AwaitRecords(t, 2, "app.loses")
	g.set(nil, gains, gauge("loses", value(301)), gauge("gains_later", value(310, "a", "p"), value(320, "a", "q")),
		family("counts", dto.MetricType_COUNTER, value(307)))
	for _, v := range []string{"301", "320", "307"} {
		logger.Await(t, "value "+v)
	}
	archive := logger.Finish(t)

	for metric, want := range map[string]string{
		"loses": "101 301", "gains": "102", "gains" + labelled: "210 220", "gains_later": "103", "gains_later" + labelled: "310 320",
		"mixed": "104 105 106", "counts": "107", "counts" + counted: "307",
	} {
		var got []string
		for _, match := range regexp.MustCompile(`\s(\d{3})\.0*\b`).FindAllStringSubmatch(d.Replay(t, archive, "app."+metric), -1) {
			got = append(got, match[1])
		}
		if slices.Sort(got); strings.Join(slices.Compact(got), " ") != want {
			t.Errorf("pmval gives %s the values %v, want %s", metric, got, want)
		}
	}
}
