package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const again = "Try again"

func TestMendedQuirks(t *testing.T) {
	t.Parallel()
	app := newExporter(t, `a:b 1
a 2
broken{ 3
{"http.server.größe","url.path"="/"} 4
quote{v="say \"hi\"\n",_x="C:\\"} 5
quote 6
quote{v="`+strings.Repeat("too \\\"long\\\" for a label ", 2800)+`"} 7
`)
	tree := newTree(t, files{
		"my-app.url":    "\ufeff# The app.\r\n\r\n" + app.URL + " \r\n",
		"down.url":      newExporter(t, "down").URL,
		"down/up.01.sh": "#!/bin/sh\necho up 1\n",
	})
	pmcd := startGo(t, tree)
	await(t, pmcd, "-f openmetrics.my_app", "my_app.a\n    value 2", "my_app.a_b_08bd8540\n    value 1",
		"my_app.http.server.gr__e\n"+`    inst [0 or "0 url.path:/"] value 4`, `[1 or "1"] value 6`, `label "] value 7`)
	await(t, pmcd, "-l openmetrics.my_app.quote", `"v":"say \"hi\"\n"`, `"x_x":"C:\\"`)
	await(t, pmcd, "-f openmetrics.down.up.01.up", "value 1")
	await(t, pmcd, "-f openmetrics.control.status openmetrics.control.bad_lines", `"my_app"] value 1`,
		`"my_app"] value "success, but skipped 1 of the lines; first, line 3: no closing brace"`,
		`down.url: HTTP status 503 Service Unavailable"`)
	if out := await(t, pmcd, "-f openmetrics.control.up", `"my_app"] value 1`, `"down"] value 0`); strings.Contains(out, `"control"`) {
		t.Errorf("the totals are up or down:\n%s", out)
	}
}

func TestManyNamesKeepTheirIDs(t *testing.T) {
	t.Parallel()
	var lines []string
	for i := range 1100 {
		lines = append(lines, fmt.Sprintf("m%d{i=\"x\"} %d\n", i, i))
	}
	big := newExporter(t, strings.Join(lines, ""))
	pmcd := startGo(t, newTree(t, files{"big.url": big.URL}))
	check := func() {
		await(t, pmcd, "-mfl openmetrics.big.m1023 openmetrics.big.m1099", "PMID: 144.1.1023", "PMID: 144.4091.75", `"0 i:x"] value 1099`)
		await(t, pmcd, "-l openmetrics.big.m1099", `"url":"`+big.URL)
	}
	check()
	big.doc.Store(lines[1099] + lines[1023])
	pcplab.Check(t, pmcd.Restart())
	check()
}

func TestSourcesMetricsAndSeriesComeAndGo(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "a 1\nb{x=\"1\"} 2\nb{x=\"2\"} 3\n")
	tree := pcplab.NewTree(t) // with no config directory at first
	pmcd := startGo(t, tree, "--max-age", "0")
	write(t, tree, files{"app.url": app.URL})
	await(t, pmcd, "-mf openmetrics.app", "a PMID: 144.1.0", `"0 x:1"] value 2`)

	app.doc.Store("b{x=\"2\"} 4\nc 5\n")
	await(t, pmcd, "-f openmetrics.app", `"1 x:2"] value 4`, "value 5")
	awaitUnlisted(t, pmcd, "openmetrics.app.a")
	if out := await(t, pmcd, "-l openmetrics.app.b", "x:2"); strings.Contains(out, "x:1") {
		t.Errorf("a vanished series is still listed:\n%s", out)
	}

	app.doc.Store("down")
	await(t, pmcd, "-f openmetrics.app.c", again)
	write(t, tree, files{"app.url": app.URL + "\nFILTER: EXCLUDE METRIC c\nMETADATA: b u32 - counter none\nACCEPT: b"})
	await(t, pmcd, "-f openmetrics.app.c", again)
	app.doc.Store("a 6\nb{x=\"1\"} 7\nc 8\n")
	await(t, pmcd, "-mdf openmetrics.app", "a PMID: 144.1.0", "32-bit unsigned", `"0 x:1"] value 7`)
	awaitUnlisted(t, pmcd, "openmetrics.app.c")

	pcplab.Check(t, os.Remove(filepath.Join(omlab.ConfigDir(tree), "app.url")))
	awaitUnlisted(t, pmcd, "openmetrics.app")
}

func TestVanishedSeriesExpire(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "b{x=\"old\"} 1\n")
	pmcd := startGo(t, newTree(t, files{"app.url": app.URL}), "--max-age", "0", "--expire", "1")
	await(t, pmcd, "-f openmetrics.app.b", `"0 x:old"`)
	app.doc.Store("b{x=\"new\"} 2\n")
	pcplab.Eventually(t, func() error {
		await(t, pmcd, "-f openmetrics.app.b", `"1 x:new"`)
		if ids, _ := os.ReadFile(filepath.Join(pmcd.StateDir(), "144.5120")); !strings.Contains(string(ids), "x:new") || strings.Contains(string(ids), "x:old") {
			return fmt.Errorf("the saved instances are %q", ids)
		}
		return nil
	})
}

// A running pmlogger exits if a restarted agent cannot describe its metrics.
func TestMetricsAreDescribedWhileTheirSourceIsDown(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "a_total{x=\"1\"} 1\n")
	pmcd := startGo(t, newTree(t, files{"app.url": app.URL}), "--max-age", "1h")
	await(t, pmcd, "-f openmetrics.app", "value 1")
	app.doc.Store("down")
	pcplab.Check(t, pmcd.Restart())
	await(t, pmcd, "-f openmetrics.control.status", "503")
	await(t, pmcd, "-mdf openmetrics.app.a_total", "PMID: 144.1.0", "Semantics: counter", again)
	app.doc.Store("a_total{x=\"1\"} 2\n")
	await(t, pmcd, "-f openmetrics.app.a_total", "value 2")
}

func TestVanishedMetricsAreStillDescribed(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "a 1\ngone_total{x=\"1\"} 2\n")
	pmcd := startGo(t, newTree(t, files{"app.url": app.URL}), "--max-age", "0")
	await(t, pmcd, "-f openmetrics.app", "value 2")
	app.doc.Store("a 1\n")
	for restarts := range 3 {
		if restarts > 0 {
			pcplab.Check(t, pmcd.Restart())
		}
		await(t, pmcd, "-f openmetrics.app.a", "value 1")
		awaitUnlisted(t, pmcd, "openmetrics.app.gone_total")
		await(t, pmcd, "-mdf openmetrics.app.gone_total", "PMID: 144.1.1", "Semantics: counter", "No value")
	}
}

func TestBadSourcesFailAlone(t *testing.T) {
	t.Parallel()
	good := newExporter(t, "a 1\nb 2\n")
	trickle := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, "#")
			w.(http.Flusher).Flush()
			time.Sleep(20 * time.Millisecond)
		}
	})
	pmcd := startGo(t, newTree(t, files{
		"good.url":    good.URL + "\nTIMEOUT: 30",
		"trickle.url": trickle,
		"hung.sh":     "#!/bin/sh\nsleep 600\n",
		"hung.conf":   "TIMEOUT: 300ms",
		"large.url":   good.URL + "\nTIMEOUT: 30\nMAXSIZE: 7",
		"wide.url":    good.URL + "\nTIMEOUT: 30\nMAXSERIES: 1",
		"typo.url":    good.URL + "\nFILTER: EXCLUDE METRIC (",
	}), "-t0.2")
	await(t, pmcd, "-f openmetrics", "good.b\n    value 2",
		"trickle.url: timed out after 200ms (TIMEOUT)", "hung.sh: timed out after 300ms (TIMEOUT)",
		"large.url: the document is larger than 7B (MAXSIZE)", "wide.url: the document has reached its limit of 1 series (MAXSERIES)",
		"typo.url: line 2: FILTER: invalid pattern")
	await(t, pmcd, "-f openmetrics.control.timeout openmetrics.control.max_size openmetrics.control.max_series",
		`"hung"] value 300`, `"large"] value 7`, `"wide"] value 1`, `"control"] value 500000`)
}

func TestSourceSlowerThanPMCDsTimeoutFailsAlone(t *testing.T) {
	t.Parallel()
	tree := newTree(t, files{"good.url": newExporter(t, "a 1\n").URL})
	write(t, tree, files{"slow.sh": "#!/bin/sh\n[ -e " + tree.Path("hang") + " ] && sleep 600\necho a 2\n"})
	pmcd := startGo(t, tree, "-t", "600", "--max-age", "0")
	await(t, pmcd, "-f openmetrics.slow.a", "value 2")
	tree.WriteFile(t, "hang", "")
	await(t, pmcd, "-f openmetrics.good.a openmetrics.slow.a", "value 1", again)
}

func TestSourcesAreScrapedSideBySide(t *testing.T) {
	t.Parallel()
	// No request is answered until all have arrived.
	const n = 100
	var mu sync.Mutex
	waiting, round, release := 0, 1, make(chan struct{})
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		value, released := round, release
		if waiting++; waiting == n {
			close(release)
			waiting, round, release = 0, round+1, make(chan struct{})
		}
		mu.Unlock()
		select {
		case <-released:
			fmt.Fprintln(w, "round", value)
		case <-r.Context().Done():
		}
	})
	sources := files{}
	var names []string
	for i := range n {
		sources[fmt.Sprintf("s%d.url", i)] = url
		names = append(names, fmt.Sprintf("openmetrics.s%d.round", i))
	}
	pmcd := startGo(t, newTree(t, sources), "-t", "600", "-R", "600", "--max-age", "0")
	await(t, pmcd, "-f openmetrics.control.series", `"control"] value 100`)
	pcplab.Eventually(t, func() error {
		out, _ := pmcd.Run("pminfo", append([]string{"-b", "100", "-f"}, names...)...)
		if got := strings.Count(out, " value "); got != n || strings.Contains(out, "value 1\n") {
			return fmt.Errorf("%d values:\n%.300s", got, out)
		}
		return nil
	})
}

func TestBurstCostsOneScrape(t *testing.T) {
	t.Parallel()
	kept, plain := newExporter(t, "a{x=\"1\"} 1\n"), newExporter(t, "a 1\n")
	pmcd := startGo(t, newTree(t, files{"kept.url": kept.URL + "\nMAXAGE: 1h\nTIMEOUT: 30", "plain.url": plain.URL + "\nTIMEOUT: 30"}))
	for range 3 {
		await(t, pmcd, "-dfltT openmetrics.kept openmetrics.plain", `x:1"] value 1`, "    value 1")
	}
	await(t, pmcd, "-f openmetrics.control.max_age", `"plain"] value 1000`)
	plain.doc.Store("a 2\n")
	await(t, pmcd, "-f openmetrics.plain.a", "value 2")
	if n := kept.scrapes.Load(); n != 1 {
		t.Errorf("%d scrapes, want 1", n)
	}
}

func TestCredentialsStayPrivate(t *testing.T) {
	t.Parallel()
	guarded := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "SECRET1" && r.FormValue("key") == "SECRET2" && r.Header.Get("X-Key") == "SECRET3" {
			fmt.Fprint(w, "a 1\nSECRET3 is welcome\n")
		}
	})
	source := func(url string) string {
		return strings.Replace(url, "//", "//SECRET0:SECRET1@", 1) + "/SECRET4/metrics?key=SECRET2\nHEADER: X-Key: SECRET3\nX-Key: SECRET3\n"
	}
	pmcd := startGo(t, newTree(t, files{
		"in.url":      source(guarded),
		"refused.url": source(fmt.Sprint("http://127.0.0.1:", pcplab.Port(t))),
		"invalid.url": source(guarded + "x"),
	}))
	pmcd.Output(t, "pmstore", "openmetrics.control.debug", "1")
	out := await(t, pmcd, "-dfltT openmetrics", `"url":"`+guarded+`/xxxxx/metrics?key=xxxxx"`, "connection refused", "invalid URL")
	pcplab.Eventually(t, func() error {
		pmcd.Output(t, "pminfo", "-f", "openmetrics")
		if log := read(t, pmcd.LogDir(), "openmetrics.log"); !strings.Contains(log, "level=DEBUG msg=scraped") {
			return fmt.Errorf("no scrape was logged:\n%s", log)
		}
		return nil
	})
	pcplab.Check(t, pmcd.Stop())
	state, _ := filepath.Glob(filepath.Join(pmcd.StateDir(), "144.*")) // The agent may still have a temporary file.
	if len(state) == 0 {
		t.Error("there is no saved state to search")
	}
	for _, path := range append(state, filepath.Join(pmcd.LogDir(), "openmetrics.log")) {
		out += read(t, path)
	}
	if strings.Contains(out+pmcd.Log(), "SECRET") {
		t.Errorf("a credential got out:\n%s%s", out, pmcd.Log())
	}
}

func TestPythonAgentsFlags(t *testing.T) {
	t.Parallel()
	tree := newTree(t, files{"app.url": newExporter(t, "a 1\n").URL})
	line := fmt.Sprintf("prom 300 pipe binary notready %s --notready -d 300 -r prom -c %s -l prom.txt -u %s -t 5 -R 20 -n -D",
		pcplab.Build(t, "./cmd/pmdaopenmetrics"), omlab.ConfigDir(tree), tree.Get("PCP_USER"))
	pmcd := tree.Start(t, pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("prom", 300)}})
	await(t, pmcd, "-mfl prom", "prom.app.a PMID: 300.1.0", `"agent":"prom"`, `"app"] value 5000`)
	await(t, pmcd, "-f prom.control.debug", "value 1")
	if log := read(t, pmcd.LogDir(), "prom.txt"); !strings.Contains(log, "source=app") {
		t.Errorf("the log is %q", log)
	}
}

func TestScriptsEndWithTheAgent(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	// The script's child holds this pipe open for as long as it lives.
	fifo := tree.Path("fifo")
	pcplab.Check(t, syscall.Mkfifo(fifo, 0o644))
	write(t, tree, files{"hung.sh": "#!/bin/sh\nsleep 600 3>" + fifo + " &\nwait\n"})
	agent := tree.Background(t, pcplab.Build(t, "./cmd/pmdaopenmetrics"), "-t", "600", "--unix", tree.Path("socket"))
	child, err := os.Open(fifo)
	pcplab.Check(t, err)
	defer child.Close()
	pcplab.Check(t, agent.Stop())
	pcplab.Check(t, child.SetReadDeadline(time.Now().Add(pcplab.Timeout)))
	if _, err := child.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the child lives on: %v", err)
	}
}

func TestErrorPageUnlistsNothing(t *testing.T) {
	t.Parallel()
	app := newExporter(t, "real 1\n")
	pmcd := startGo(t, newTree(t, files{"app.url": app.URL}), "--max-age", "0", "-t", "60")
	await(t, pmcd, "-f openmetrics.app", "value 1")
	app.doc.Store("<html>\nError 404 page not found\nCopyright 2026\n</html>\n")
	await(t, pmcd, "-f openmetrics.app.real", again)
	await(t, pmcd, "-f openmetrics.control.status", "app.url: the document is an HTML or XML page")
	if out := pmcd.Output(t, "pminfo", "openmetrics.app"); out != "openmetrics.app.real\n" {
		t.Errorf("the names are\n%s", out)
	}
}
