package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var scrapeSection = section{
	title: "Scraping", columns: []string{"pmdaopenmetrics with a pmlogger", "vmagent"}, ratio: "Ours / vmagent",
	rows: []row{
		{id: "scrape/cpu", title: "CPU time of a sample, 200,000 series", target: 0.3, measure: scrapeCPU, spec: plain(40, 5000), rounds: 3, repeats: 4},
		{id: "scrape/memory", title: "Peak memory, 200,000 series", maxBytes: 120e6, measure: scrapeMemory, spec: plain(40, 5000), rounds: 1, repeats: 10},
		{id: "scrape/churn20k", title: "CPU time of a sample, 20,000 series, 10% churn", measure: scrapeCPU, spec: size(workload.Churn, 40, 500), rounds: 3, repeats: 2},
		{id: "scrape/churn200k", title: "CPU time of a sample, 200,000 series, 10% churn", measure: scrapeCPU, spec: size(workload.Churn, 40, 5000), rounds: 3, repeats: 2},
		{id: "scrape/churnmemory", title: "Peak memory, 200,000 series, 10% churn", measure: scrapeMemory, spec: size(workload.Churn, 40, 5000), rounds: 1, repeats: 16},
	},
}

var pythonScrapeSection = section{
	title: "Scraping, against PCP's Python agent", columns: []string{"pmdaopenmetrics", "Python"}, ratio: "Ours / Python",
	rows: []row{{id: "scrape/python", title: "CPU time of a fetch, 100 names of 500 series", target: 0.1, measure: scrapeAgainstPython, spec: plain(100, 500), rounds: 5}},
}

// A scraper is a process that scrapes an exporter of its own, by the clock.
type scraper struct {
	exporter
	pid         int
	checkOutput func() // fails unless the samples have been passed on
}

// startScrapers returns pmdaopenmetrics and vmagent, once each has dealt with its first scrapes.
func (l *lab) startScrapers(spec workload.Spec) (ours, theirs *scraper) {
	ours, theirs = l.startOurScraper(spec), l.startVMAgent(spec)
	ours.awaitScrapes(4)
	theirs.awaitScrapes(4)
	return ours, theirs
}

func (l *lab) scrapeInterval() time.Duration { return 2 * l.pacedInterval }

// serve returns the URL of a loopback server that lasts as long as the row.
func (l *lab) serve(h http.Handler) string {
	server := httptest.NewServer(h)
	l.Cleanup(server.Close)
	return server.URL
}

// startOurScraper has a pmlogger record every metric of the source, with its instances and labels.
func (l *lab) startOurScraper(spec workload.Spec) *scraper {
	tree, s := l.newTree(spec), &scraper{exporter: exporter{spec: spec}}
	check(omlab.WriteSource(tree, "bench.url", l.serve(&s.exporter)))
	config := omlab.Go(l, "-t", "30", "--max-age", l.pacedInterval.String())
	config.Self, config.Options = true, patient
	d := tree.Start(l, config)
	awaitAllSeries := func() {
		tree.Await(l, fmt.Sprintf("\"bench\"] value %d\n", spec.Metrics*spec.Instances),
			"pminfo", "-f", "openmetrics.control.series", "openmetrics.control.status")
	}
	awaitAllSeries()
	logged := tree.WriteFile(l, "logger.conf", fmt.Sprintf("log mandatory on %d msec { openmetrics.bench }\n", l.scrapeInterval().Milliseconds()))
	must(tree.Launch(l.command(tree, "pmlogger", "-c", logged, "-l", tree.Path("log/pmlogger/pmlogger.log"), tree.Path("archive"))))
	s.pid, s.checkOutput = onlyChild(d.PID()), func() {
		out, err := tree.Run("pmdumplog", "-r", tree.Path("archive"), "openmetrics.bench.m0_total")
		if strings.Count(out, "] value ") < 2*spec.Instances {
			failf("the archive lacks values (%.300v):\n%.300s", err, out)
		}
		awaitAllSeries()
	}
	return s
}

// startVMAgent has vmagent parse each reply as it arrives, and write the samples to a server that drops them.
// To tell which series have ended, it keeps each whole reply, which doubles its cost. It does so only where some end.
func (l *lab) startVMAgent(spec workload.Spec) *scraper {
	tree, s := l.newTree(spec), &scraper{exporter: exporter{spec: spec}}
	config := tree.WriteFile(l, "vmagent.yaml", fmt.Sprintf("scrape_configs: [{job_name: bench, scrape_interval: %dms, static_configs: [{targets: [%q]}]}]\n",
		l.scrapeInterval().Milliseconds(), strings.TrimPrefix(l.serve(&s.exporter), "http://")))
	var written atomic.Int64
	sink := l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body) // A failure shows as too few bytes.
		written.Add(n)
		w.WriteHeader(http.StatusNoContent)
	}))
	vmagent := must(tree.Launch(pcplab.NeedPrograms(l, "vmagent").Command(l.ctx, "vmagent", "-httpListenAddr="+l.address(),
		"-promscrape.config="+config, "-promscrape.streamParse", "-promscrape.maxScrapeSize=100MB",
		fmt.Sprint("-promscrape.noStaleMarkers=", spec.Kind != workload.Churn), "-remoteWrite.url="+sink, "-remoteWrite.tmpDataPath="+tree.Path("queue"))))
	s.pid, s.checkOutput = vmagent.PID(), func() {
		if written.Load() < int64(spec.Metrics*spec.Instances) {
			failf("vmagent wrote only %d bytes", written.Load())
		}
	}
	return s
}

// awaitScrapes returns as the last of n more scrapes begins, when the work for those before it is done.
func (s *scraper) awaitScrapes(n int) {
	deadline := time.Now().Add(pcplab.Timeout)
	for last := s.scrapes.Load() + int64(n); s.scrapes.Load() < last; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			failf("the scrapes have stopped")
		}
	}
}

// cpuPerSample returns a timer whose turn is n scrapes.
func (s *scraper) cpuPerSample(n int) turnTimer {
	return func() time.Duration {
		s.awaitScrapes(1)
		return byCPU(func() { s.awaitScrapes(n) }, n*s.spec.Metrics*s.spec.Instances, s.pid)()
	}
}

func scrapeCPU(l *lab, r row) result {
	ours, theirs := l.startScrapers(r.spec)
	res := compare(r, ours.cpuPerSample(r.repeats), theirs.cpuPerSample(r.repeats))
	await(ours.checkOutput)
	await(theirs.checkOutput)
	return res
}

func scrapeMemory(l *lab, r row) result {
	ours, theirs := l.startScrapers(r.spec)
	ours.awaitScrapes(r.repeats)
	res := bytesResult(peakBytes(ours.pid), peakBytes(theirs.pid))
	await(ours.checkOutput)
	await(theirs.checkOutput)
	return res
}

// scrapeAgainstPython has each agent scrape a new document for every fetch.
func scrapeAgainstPython(l *lab, r row) result {
	timer := func(tree *pcplab.Tree, config pcplab.Config) turnTimer {
		check(omlab.WriteSource(tree, "bench.url", l.serve(&exporter{spec: r.spec, countersOnly: true})))
		config.Options = patient
		d := tree.Start(l, config)
		// pmcd may overlook that the Python agent is ready until a client arrives.
		await(func() { tree.Output(l, "pminfo", "openmetrics.bench.m0_total") })
		fetch := l.subtreeTimer(d, "openmetrics.bench", r.spec)
		return byCPU(func() { fetch() }, 1, onlyChild(d.PID()))
	}
	ours, theirs := l.newTree(r.spec), l.newTree(r.spec)
	return compare(r, timer(ours, omlab.Go(l, "-t", "30", "--max-age", "0")), timer(theirs, omlab.Python(l, theirs)))
}
