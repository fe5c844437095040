package features

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func at(level string) pcp.Labels {
	return pcp.Labels{pcp.NewLabel("winner", level), pcp.NewLabel(level, true)}
}

func TestLabelsMergeFromEveryLevel(t *testing.T) {
	t.Parallel()
	table := lengths("", &pmda.InDom{Name: "demo.word", Labels: at("indom")}, fixed("labelled", "bare"))
	table.Columns[0] = pmda.Col(pmda.Metric{Name: "demo.length", ID: pmda.FixedID(7, 1), Labels: at("metric")}, func(s string) int { return len(s) })
	table.Labels = func(word string) pcp.Labels { return map[string]pcp.Labels{"labelled": at("instance")}[word] }
	reg := registry(t, table, constant("demo.plain", 1), pmda.Func(pmda.Metric{Name: "demo.sibling", ID: pmda.FixedID(7, 2)}, func() int { return 1 }))
	must(t, reg.SetAgentLabels(at("domain")))
	must(t, reg.SetClusterLabels(7, at("cluster")))
	pmcd := lab{}.start(t, reg)

	out := pmcd.Output(t, "pminfo", "-l", "demo.length")
	above := []string{`"agent":"demo"`, `"domain":true`, `"indom":true`, `"cluster":true`, `"metric":true`, `"hostname":`}
	wantAll(t, lineWith(t, out, `"labelled"]`), append(above, `"instance":true`, `"winner":"instance"`)...)
	wantAll(t, lineWith(t, out, `"bare"]`), append(above, `"winner":"metric"`)...)
	if n := strings.Count(lineWith(t, out, `"labelled"]`), "winner"); n != 1 {
		t.Errorf("a label comes %d times in:\n%s", n, out)
	}
	wantAll(t, pmcd.Output(t, "pminfo", "-l", "demo.sibling"), `"winner":"cluster"`)
	wantAll(t, pmcd.Output(t, "pminfo", "-l", "demo.plain"), `"winner":"domain"`, `"agent":"demo"`)
}

func lineWith(t *testing.T, output, text string) string {
	t.Helper()
	for line := range strings.Lines(output) {
		if strings.Contains(line, text) {
			return line
		}
	}
	t.Fatalf("no %q in:\n%s", text, output)
	return ""
}

func TestLabelsAreTypedAndEscaped(t *testing.T) {
	t.Parallel()
	labels := pcp.Labels{
		pcp.NewLabel("text", "a \"b\" \\ {c},\nd é"), pcp.NewLabel("digits", "7"), pcp.NewLabel("number", -7), pcp.NewLabel("ratio", 0.5),
		pcp.NewLabel("on", false), pcp.JSONLabel("list", `[1, "two"]`), pcp.JSONLabel("nothing", "null"), pcp.NewLabel("remark", "x").Optional(),
	}
	pmcd := lab{}.start(t, registry(t, pmda.Func(pmda.Metric{Name: "demo.m", Labels: labels}, func() int { return 1 })))
	wantAll(t, pmcd.Output(t, "pminfo", "-l", "demo.m"),
		`"text":"a \"b\" \\ {c},\nd é"`, `"digits":"7"`, `"number":-7`, `"ratio":0.5`, `"on":false`, `"list":[1,"two"]`, `"nothing":null`, `"remark":"x"`)
}

func TestOptionalLabelsAreNoPartOfASeriesIdentity(t *testing.T) {
	t.Parallel()
	reg := registry(t, constant("demo.m", 1))
	pmcd := lab{}.start(t, reg)
	series := func(label pcp.Label) string {
		must(t, reg.SetMetricLabels("demo.m", pcp.Labels{label}))
		return lineWith(t, pmcd.Output(t, "pminfo", "-s", "demo.m"), "Series:")
	}
	if a, b := series(pcp.NewLabel("n", 1).Optional()), series(pcp.NewLabel("n", 2).Optional()); a != b {
		t.Errorf("an optional label changed %s to %s", a, b)
	}
	if a, b := series(pcp.NewLabel("n", 1)), series(pcp.NewLabel("n", 2)); a == b {
		t.Errorf("an ordinary label left %s alone", a)
	}
}

func TestLabelLimits(t *testing.T) {
	t.Parallel()
	numbered := func(n int) (labels pcp.Labels) {
		for i := range n {
			labels = append(labels, pcp.NewLabel(fmt.Sprint("n", i), i))
		}
		return labels
	}
	table := lengths("demo.length", &pmda.InDom{Name: "demo.word"}, fixed("good", "bad"))
	table.Labels = func(word string) pcp.Labels { return numbered(map[string]int{"good": 1, "bad": 255}[word]) }
	reg := registry(t, table, constant("demo.m", 1))
	pmcd := lab{}.start(t, reg)

	must(t, reg.SetMetricLabels("demo.m", numbered(254)))
	for want, err := range map[string]error{
		"the limit is 254":   reg.SetMetricLabels("demo.m", numbered(255)),
		"demo.big":           reg.Register(pmda.Func(pmda.Metric{Name: "demo.big", Labels: numbered(255)}, func() int { return 1 })),
		"the limit is 65534": reg.SetAgentLabels(pcp.Labels{pcp.NewLabel("a", strings.Repeat("x", 65534))}),
		"255 labels":         reg.SetAgentLabels(numbered(254)), // "agent" counts too
	} {
		if !errors.Is(err, pcp.ErrTooBig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantAll(t, pmcd.Output(t, "pminfo", "-l", "demo.m"), `"n253":253`, `"agent":"demo"`)

	// One row's labels cost neither its values nor another row's labels.
	out := pmcd.Output(t, "pminfo", "-fl", "demo.length")
	wantAll(t, out, `"bad"] value 3`)
	wantAll(t, lineWith(t, out, `"good"] labels`), `"n0":0`)
}

// The client is our own, as pmlogger records an agent's labels once and does not read them again.
func TestLabelChangesReachARunningClient(t *testing.T) {
	t.Parallel()
	var generation atomic.Int32
	indom := &pmda.InDom{Name: "demo.word"}
	table := lengths("", indom, fixed("a"))
	table.Columns[0] = pmda.Col(pmda.Metric{Name: "demo.length", ID: pmda.FixedID(7, 1)}, func(s string) int { return len(s) })
	table.Labels = func(string) pcp.Labels { return pcp.Labels{pcp.NewLabel("generation", generation.Load())} }
	reg := registry(t, table)
	client := lab{}.start(t, reg).Background(t, pcplab.BuildC(t, "watch", "testdata/watch.c"), "demo.length")
	client.Await(t, `{"generation":0}`)

	generation.Store(1)
	reg.LabelsChanged()
	client.Await(t, `{"generation":1}`)
	must(t, reg.SetMetricLabels("demo.length", at("metric")))
	client.Await(t, `"winner":"metric"`)
	must(t, reg.SetInDomLabels(indom.Name, at("indom")))
	client.Await(t, `"winner":"indom"`)
	must(t, reg.SetAgentLabels(at("domain")))
	client.Await(t, `"winner":"domain"`)
	must(t, reg.SetClusterLabels(7, at("cluster")))
	client.Await(t, `"winner":"cluster"`)
}
