package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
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
	pid   int
	check func() error // fails unless the samples have been passed on
}

// startScrapers returns pmdaopenmetrics and vmagent, once each has dealt with its first scrapes.
func (l *lab) startScrapers(spec workload.Spec) (both [2]*scraper, err error) {
	for i, start := range []func(*pcplab.Tree, *scraper, string) error{l.startOurScraper, l.startVMAgent} {
		tree, err := l.newTree(spec)
		if err != nil {
			return both, err
		}
		both[i] = &scraper{exporter: exporter{spec: spec}}
		if err := start(tree, both[i], l.serve(&both[i].exporter)); err != nil {
			return both, err
		}
	}
	return both, errors.Join(both[0].awaitScrapes(4), both[1].awaitScrapes(4))
}

func (l *lab) scrapeInterval() time.Duration { return 2 * l.pacedInterval }

// serve returns the URL of a loopback server that lasts as long as the row.
func (l *lab) serve(h http.Handler) string {
	server := httptest.NewServer(h)
	l.onCleanup(func() error {
		server.Close()
		return nil
	})
	return server.URL
}

// startOurScraper has a pmlogger record every metric of the source, with its instances and labels.
func (l *lab) startOurScraper(tree *pcplab.Tree, s *scraper, url string) error {
	config, err := omlab.Go("-t", "30", "--max-age", l.pacedInterval.String())
	logged := fmt.Appendf(nil, "log mandatory on %d msec { openmetrics.bench }\n", l.scrapeInterval().Milliseconds())
	if err = errors.Join(err, omlab.WriteSource(tree, "bench.url", url), os.WriteFile(tree.Path("logger.conf"), logged, 0o644)); err != nil {
		return err
	}
	config.Self, config.Options = true, []string{"-t", "60"} // A busy machine must not fail a row.
	d, err := tree.StartPMCD(config)
	if err != nil {
		return err
	}
	hasAllSeries := func() error {
		out, err := tree.Run("pminfo", "-f", "openmetrics.control.series", "openmetrics.control.status")
		if !strings.Contains(out, fmt.Sprintf("\"bench\"] value %d\n", s.spec.Metrics*s.spec.Instances)) {
			return errors.Join(fmt.Errorf("the agent lacks series:\n%s", out), err)
		}
		return nil
	}
	if err := pcplab.Poll(hasAllSeries); err != nil {
		return err
	}
	s.check = func() error {
		out, err := tree.Run("pmdumplog", "-r", tree.Path("archive"), "openmetrics.bench.m0_total")
		if strings.Count(out, "] value ") < 2*s.spec.Instances {
			return errors.Join(fmt.Errorf("the archive lacks values:\n%.300s", out), err)
		}
		return hasAllSeries()
	}
	_, loggerErr := tree.Launch(l.command(tree, "pmlogger", "-c", tree.Path("logger.conf"), "-l", tree.Path("logger.log"), tree.Path("archive")))
	s.pid, err = measure.OnlyChild(d.PID())
	return errors.Join(loggerErr, err)
}

// startVMAgent has vmagent parse each reply as it arrives, and write the samples to a server that drops them.
func (l *lab) startVMAgent(tree *pcplab.Tree, s *scraper, url string) error {
	programs, findErr := pcplab.FindPrograms("vmagent")
	port, portErr := pcplab.ReservePort()
	config := fmt.Appendf(nil, "scrape_configs: [{job_name: bench, scrape_interval: %dms, static_configs: [{targets: [%q]}]}]\n",
		l.scrapeInterval().Milliseconds(), strings.TrimPrefix(url, "http://"))
	if err := errors.Join(findErr, portErr, os.WriteFile(tree.Path("vmagent.yaml"), config, 0o644)); err != nil {
		return err
	}
	var written atomic.Int64
	sink := l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body) // A failure shows as too few bytes.
		written.Add(n)
		w.WriteHeader(http.StatusNoContent)
	}))
	vmagent, err := tree.Launch(programs.Command(l.ctx, "vmagent", fmt.Sprint("-httpListenAddr=127.0.0.1:", port),
		"-promscrape.config="+tree.Path("vmagent.yaml"), "-promscrape.streamParse", "-promscrape.maxScrapeSize=100MB",
		"-remoteWrite.url="+sink, "-remoteWrite.tmpDataPath="+tree.Path("queue")))
	if err != nil {
		return err
	}
	s.pid, s.check = vmagent.PID(), func() error {
		if written.Load() < int64(s.spec.Metrics*s.spec.Instances) {
			return fmt.Errorf("vmagent wrote only %d bytes:\n%s", written.Load(), vmagent.Output())
		}
		return nil
	}
	return nil
}

// awaitScrapes returns as the last of n more scrapes begins, when the work for those before it is done.
func (s *scraper) awaitScrapes(n int) error {
	deadline := time.Now().Add(pcplab.Timeout)
	for last := s.scrapes.Load() + int64(n); s.scrapes.Load() < last; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.Join(errors.New("the scrapes have stopped"), s.check())
		}
	}
	return nil
}

// cpuPerSample returns a timer whose turn is n scrapes.
func (s *scraper) cpuPerSample(n int) turnTimer {
	return func() (time.Duration, error) {
		if err := s.awaitScrapes(1); err != nil {
			return 0, err
		}
		turn, err := byCPU(func() (time.Duration, error) { return 0, s.awaitScrapes(n) }, n*s.spec.Metrics*s.spec.Instances, s.pid)
		if err != nil {
			return 0, err
		}
		return turn()
	}
}

func scrapeCPU(l *lab, r row) (result, error) {
	s, err := l.startScrapers(r.spec)
	if err != nil {
		return result{}, err
	}
	seconds, err := runRounds(r.rounds, []turnTimer{s[0].cpuPerSample(r.repeats), s[1].cpuPerSample(r.repeats)})
	if err != nil {
		return result{}, err
	}
	return timeResult(seconds...), errors.Join(pcplab.Poll(s[0].check), pcplab.Poll(s[1].check))
}

func scrapeMemory(l *lab, r row) (result, error) {
	s, err := l.startScrapers(r.spec)
	if err == nil {
		err = s[0].awaitScrapes(r.repeats)
	}
	if err != nil {
		return result{}, err
	}
	ours, ourErr := measure.MemoryBytes(s[0].pid, "VmHWM")
	theirs, theirErr := measure.MemoryBytes(s[1].pid, "VmHWM")
	res := result{Cells: cells{formatBytes(ours), formatBytes(theirs)}, Ratio: ours / theirs, Bytes: ours}
	return res, errors.Join(ourErr, theirErr, pcplab.Poll(s[0].check), pcplab.Poll(s[1].check))
}

// scrapeAgainstPython has each agent scrape a new document for every fetch.
func scrapeAgainstPython(l *lab, r row) (result, error) {
	ours := func(*pcplab.Tree) (pcplab.Config, error) { return omlab.Go("-t", "30", "--max-age", "0") }
	var timers []turnTimer
	for _, configure := range []func(*pcplab.Tree) (pcplab.Config, error){ours, omlab.Python} {
		tree, err := l.newTree(r.spec)
		if err != nil {
			return result{}, err
		}
		config, err := configure(tree)
		if err = errors.Join(err, omlab.WriteSource(tree, "bench.url", l.serve(&exporter{spec: r.spec, countersOnly: true}))); err != nil {
			return result{}, err
		}
		d, err := tree.StartPMCD(config)
		if err == nil { // pmcd may overlook that the Python agent is ready until a client arrives.
			err = pcplab.Poll(func() error { _, err := tree.Run("pminfo", "openmetrics.bench.m0_total"); return err })
		}
		if err != nil {
			return result{}, err
		}
		fetch, fetchErr := l.subtreeTimer(d, "openmetrics.bench", r.spec, 1)
		agent, agentErr := measure.OnlyChild(d.PID())
		timer, err := byCPU(fetch, 1, agent)
		if err = errors.Join(fetchErr, agentErr, err); err != nil {
			return result{}, err
		}
		timers = append(timers, timer)
	}
	seconds, err := runRounds(r.rounds, timers)
	if err != nil {
		return result{}, err
	}
	return timeResult(seconds...), nil
}
