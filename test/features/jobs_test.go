package features

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestJobsExample(t *testing.T) {
	t.Parallel()
	pmcd := startProgram(t, pcplab.NewTree(t), "jobs", 481, pcplab.Build(t, "./examples/jobs"), "--tick", "10ms")
	first := instanceIDs(pmcd.Await(t, `"mail"] value 4`, "pminfo", "-f", "jobs.limit"))
	wantAll(t, lineWith(t, pmcd.Output(t, "pminfo", "-l", "jobs.done"), `"mail"]`), `"team":"accounts"`, `"temporary":false`)
	pcplab.Eventually(t, func() error {
		now := instanceIDs(pmcd.Output(t, "pminfo", "-f", "jobs.limit"))
		for name := range now {
			if _, old := first[name]; !old && len(now) == len(first) && now["thumbnails"] == first["thumbnails"] {
				return nil
			}
		}
		return fmt.Errorf("no queue has replaced another: %v, then %v", first, now)
	})

	wantAll(t, attempt(pmcd, "pmstore", "-i", "mail", "jobs.limit", "65"), "Bad input to pmstore")
	wantAll(t, attempt(pmcd, "pmstore", "-h", pmcd.Addr(), "-i", "mail", "jobs.limit", "1"), "No permission")
	pmcd.Output(t, "pmstore", "-i", "mail", "jobs.limit", "0")
	wantAll(t, pmcd.Output(t, "pminfo", "-f", "jobs.limit"), `"mail"] value 0`, `"thumbnails"] value 8`)
	pmcd.Await(t, `"mail"] value 0`, "pminfo", "-f", "jobs.running")
	wantNoDrop(t, pmcd, "jobs")
}

// scrape starts a pmproxy, and returns its page for the given names.
func scrape(t *testing.T, pmcd *pcplab.PMCD, names string) string {
	t.Helper()
	address := pmcd.StartProxy(t)
	client := http.Client{Timeout: pcplab.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	var page []byte
	pcplab.Eventually(t, func() error {
		response, err := client.Get("http://" + address + "/metrics?names=" + names)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if page, err = io.ReadAll(response.Body); err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", response.Status, page)
		}
		return err
	})
	return string(page)
}

// series parses a page as Prometheus would, and returns the labels of a family's series, with each value as "=".
func series(t *testing.T, page, family string) (all []map[string]string) {
	t.Helper()
	decoder := expfmt.NewDecoder(strings.NewReader(page), expfmt.NewFormat(expfmt.TypeTextPlain))
	var found dto.MetricFamily
	for found.GetName() != family {
		if err := decoder.Decode(&found); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, page)
		}
	}
	for _, m := range found.GetMetric() {
		labels := map[string]string{"=": fmt.Sprint(m.GetGauge().GetValue() + m.GetCounter().GetValue())}
		for _, pair := range m.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		all = append(all, labels)
	}
	return all
}

func wantSeries(t *testing.T, page, family string, want map[string]string) {
	t.Helper()
next:
	for _, labels := range series(t, page, family) {
		for name, value := range want {
			if labels[name] != value {
				continue next
			}
		}
		return
	}
	t.Errorf("no series of %s has %q in:\n%s", family, want, page)
}

func TestPmproxyServesTheJobsExample(t *testing.T) {
	t.Parallel()
	pmcd := startProgram(t, pcplab.NewTree(t), "jobs", 481, pcplab.Build(t, "./examples/jobs"), "--tick", "1h")
	pmcd.Await(t, "value", "pminfo", "-f", "jobs.limit")
	page := scrape(t, pmcd, "jobs")
	wantSeries(t, page, "jobs_limit", map[string]string{"=": "4", "instname": "mail", "team": "accounts"})
	wantSeries(t, page, "jobs_running", map[string]string{"=": "8", "instname": "thumbnails", "team": "media"})
	wantAll(t, page, "# HELP jobs_done jobs finished\n", "# TYPE jobs_done counter\n")
}

// Whatever the agent, pmproxy escapes a label's JSON escapes again, writes what is not ASCII in a form that
// Prometheus refuses and, in PCP 6, leaves out the labels of domains and clusters. This avoids all three.
func TestPmproxyServesAwkwardNamesAndLabels(t *testing.T) {
	t.Parallel()
	const awkward = "it's {a=b}, #1"
	names := []string{"eu east", "eu west", "[kworker/0]", `quote" back\slash`, "two\nlines"}
	table := lengths("demo.length", &pmda.InDom{Name: "demo.word"}, fixed(names...))
	table.Labels = func(name string) pcp.Labels {
		return pcp.Labels{pcp.NewLabel("size", len(name)), pcp.NewLabel("odd", true)}
	}
	one := pmda.Metric{Name: "demo.one", Help: "a line\nMore.", Labels: pcp.Labels{pcp.NewLabel("text", awkward)}}
	reg := registry(t, table, pmda.Func(one, func() float64 { return 0.5 }))
	page := scrape(t, lab{config: pcplab.Config{Self: true}}.start(t, reg), "demo")
	wantSeries(t, page, "demo_one", map[string]string{"=": "0.5", "text": awkward})
	for _, name := range names {
		size := strconv.Itoa(len(name))
		wantSeries(t, page, "demo_length", map[string]string{"=": size, "instname": strings.Replace(name, "eu west", "eu_west", 1), "size": size, "odd": "true"})
	}
}
