package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

const shopSettings = `
HEADER: X-Team: shop
FILTER: EXCLUDE METRIC go_
FILTER: EXCLUDE LABEL pid
FILTER: OPTIONAL LABEL pod
METADATA: queue_ u32 queues instant count
METADATA: build_info 32 PM_INDOM_NULL discrete none
`

// facts returns what clients can learn about the metrics below prefix, by subject.
func facts(t *testing.T, daemon *pcplab.PMCD, prefix string) map[string]string {
	t.Helper()
	ctx, c := t.Context(), dial(t, daemon)
	metrics, err := c.Metrics(ctx, prefix)
	pcplab.Check(t, err)

	all := map[string]string{}
	for _, m := range metrics {
		pcplab.Check(t, m.Err)
		all[m.Name+" descriptor"] = fmt.Sprint(m.Desc)
		if m.Desc.PMID.Cluster() == 0 {
			continue // the values of control metrics are the agent's own
		}
		oneLine, long, err := c.Help(ctx, pcp.Subject{Level: pcp.LevelMetric, PMID: m.Desc.PMID})
		pcplab.Check(t, err)
		all[m.Name+" help"] = oneLine + "\n" + long
		samples, err := c.Samples(ctx, m.Desc)
		pcplab.Check(t, err)
		common, err := c.MetricLabels(ctx, m.Desc)
		pcplab.Check(t, err)
		names, own := map[int32]string{}, map[int32]pcp.Labels{}
		if m.Desc.InDom != pcp.NullInDom {
			instances, err := c.Instances(ctx, m.Desc.InDom)
			pcplab.Check(t, err)
			for _, inst := range instances {
				names[inst.ID] = inst.Name
			}
			own, err = c.InstanceLabels(ctx, m.Desc.InDom)
			pcplab.Check(t, err)
		}
		for _, s := range samples {
			// PCP 6 repeats the instance's name in a label, and PCP 7 does not.
			labels := slices.DeleteFunc(pmcd.MergeLabels(common, own[s.Instance]), func(l pcp.Label) bool { return l.Name() == "instname" })
			all[fmt.Sprintf("%s[%d]", m.Name, s.Instance)] = fmt.Sprintf("%q %v %v", names[s.Instance], s.Value, labels)
		}
	}
	return all
}

// ourOwn matches the facts about the control metrics, and those that are derived from histograms.
var ourOwn = regexp.MustCompile(`^openmetrics\.control\.|\.(p\d\d|all\.\w+)[ \[]`)

// wantSame checks that got has all the facts in want, and no others but our own.
func wantSame(t *testing.T, got, want map[string]string) {
	t.Helper()
	subjects := maps.Clone(got)
	maps.Copy(subjects, want)
	for _, subject := range slices.Sorted(maps.Keys(subjects)) {
		if got[subject] != want[subject] && (want[subject] != "" || !ourOwn.MatchString(subject)) {
			t.Errorf("%s:\n    Go: %s\nPython: %s", subject, got[subject], want[subject])
		}
	}
}

func pythonFiles(t *testing.T, tree *pcplab.Tree) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(tree.StateDir(), "*.py"))
	contents := map[string]string{}
	for _, path := range paths {
		contents[path] = read(t, path)
	}
	return contents
}

func record(t *testing.T, daemon *pcplab.PMCD, name string) string {
	t.Helper()
	config := daemon.WriteFile(t, "pmlogger.conf", "log mandatory on 100 msec { openmetrics }\n")
	daemon.Output(t, "pmlogger", "-c", config, "-s", "2", "-l", daemon.Path("log", name+".log"), daemon.Path(name))
	return daemon.Path(name)
}

func TestSwitchFromThePythonAgentAndBack(t *testing.T) {
	t.Parallel()
	doc := read(t, "testdata/shop.prom")
	const early = "http_requests_total{method=\"PUT\",code=\"201\",pod=\"a\"} 1\n"
	shop := newExporter(t, strings.Replace(doc, "counter\n", "counter\n"+early, 1))
	tree := newTree(t, files{
		"shop.url":  shop.URL + "/metrics" + shopSettings,
		"sub/sc.sh": "#!/bin/sh\necho 'ticks_total{cpu=\"0\"} 4'\n",
	})
	write(t, tree, files{"disk.url": "file://" + tree.WriteFile(t, "disk.prom", "free_bytes 7\n")})

	python := startPython(t, tree)
	want := facts(t, python, "openmetrics")
	first := record(t, python, "python")
	pcplab.Check(t, python.Stop())
	ids := pythonFiles(t, tree)
	if len(want) < 60 || len(ids) < 8 {
		t.Fatalf("the Python agent gave only %d facts and %d files", len(want), len(ids))
	}

	// Numbers given out afresh would now all differ.
	shop.doc.Store(doc + "# The series that came first comes last.\n" + early)
	write(t, tree, files{"a.url": "file://" + tree.Path("disk.prom")})
	ours := startGo(t, tree, "-t", "30")
	got := facts(t, ours, "openmetrics")
	await(t, ours, "-mf openmetrics.a", "openmetrics.a.free_bytes PMID: 144.4.0", "value 7")
	maps.DeleteFunc(got, func(subject, _ string) bool { return strings.HasPrefix(subject, "openmetrics.a.") })
	wantSame(t, got, want)
	await(t, ours, "-f openmetrics.control.status", `[0 or "control"] value "none"`, `[2 or "shop"] value "success"`, `[3 or "sub.sc"] value "success"`)
	second := record(t, ours, "go")
	pcplab.Check(t, ours.Stop())
	if !maps.Equal(pythonFiles(t, tree), ids) {
		t.Error("the Python agent's files were changed")
	}

	python = startPython(t, tree)
	third := record(t, python, "back")
	for line := range strings.Lines(tree.Output(t, "pmlogextract", first, second, third, tree.Path("merged"))) {
		// The control metrics have help texts of our own.
		aboutControlHelp := strings.Contains(line, " 144.0") && strings.Contains(line, "text changed")
		if strings.HasPrefix(line, "pmlogextract") && !aboutControlHelp {
			t.Error(line)
		}
	}
	out := tree.Output(t, "pmdumplog", tree.Path("merged"), "openmetrics.shop.http_requests_total")
	if n := strings.Count(out, `[2 or "2 code:500 method:POST"] value 3`); n != 6 {
		t.Errorf("the merged archive has a series %d times, want 6:\n%s", n, out)
	}
}

func TestFreshStartDiffersOnlyInDeclaredTypes(t *testing.T) {
	t.Parallel()
	sources := files{"shop.url": newExporter(t, read(t, "testdata/shop.prom")).URL + shopSettings}
	want := facts(t, startPython(t, newTree(t, sources)), "openmetrics")
	const gauge = "openmetrics.shop.thread_count descriptor"
	want[gauge] = strings.Replace(want[gauge], "counter", "instant", 1)
	wantSame(t, facts(t, startGo(t, newTree(t, sources), "-t", "30"), "openmetrics"), want)
}

func TestNodeExporter(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	address := fmt.Sprint("127.0.0.1:", pcplab.Port(t))
	tree.Background(t, pcplab.NeedTool(t, "prometheus-node-exporter"), "--web.listen-address="+address, "--collector.disable-defaults",
		"--collector.cpu", "--collector.meminfo", "--collector.loadavg", "--collector.uname", "--collector.time")
	write(t, tree, files{"node.url": "http://" + address + "/metrics\n"})
	live := startGo(t, tree, "-t", "30")
	await(t, live, "-df openmetrics.node.node_cpu_seconds_total", "Semantics: counter  Units: sec", `or "0 cpu:0 mode:idle"] value`)
	await(t, live, "-df openmetrics.node.node_memory_MemTotal_bytes", "Semantics: instant  Units: byte", "value")
	await(t, live, "-f openmetrics.control.status openmetrics.control.status_code", `"node"] value "success"`, `"node"] value 200`)

	// Both agents get the same scrape, so that values can be compared too.
	resp, err := http.Get("http://" + address + "/metrics")
	pcplab.Check(t, err)
	defer resp.Body.Close()
	doc, err := io.ReadAll(resp.Body)
	pcplab.Check(t, err)
	tree = newTree(t, files{"node.url": newExporter(t, string(doc)).URL})
	python := startPython(t, tree)
	want := facts(t, python, "openmetrics.node")
	pcplab.Check(t, python.Stop())
	if len(want) < 200 {
		t.Fatalf("the Python agent gave only %d facts", len(want))
	}
	wantSame(t, facts(t, startGo(t, tree, "-t", "30"), "openmetrics.node"), want)
}
