package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// tenfold runs work that has no peer at one size and at ten times that.
func tenfold(b *testing.B, name string, size int, work func(b *testing.B, l *lab, size int)) {
	b.Helper()
	for _, n := range []int{size, 10 * size} {
		b.Run(name+"/"+strconv.Itoa(n), func(b *testing.B) { inLab(b, func(l *lab) { work(b, l, n) }) })
	}
}

// report gives the median time of a timer, and the peak memory of a process unless pid is 0.
func report(b *testing.B, timer turnTimer, pid int) {
	b.Helper()
	var seconds []float64
	for b.Loop() {
		seconds = append(seconds, timer().Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(measure.Median(seconds)*1e3, "ms")
	if pid != 0 {
		b.ReportMetric(peakBytes(pid)/1e6, "MB")
	}
}

// BenchmarkPush gives the hub's CPU time for a push of everything.
func BenchmarkPush(b *testing.B) {
	run := func(name string, size int, t traffic, spec func(n int) workload.Spec) {
		tenfold(b, name, size, func(b *testing.B, l *lab, n int) {
			b.Helper()
			hub, p := l.startOTLPHub(spec(n), t)
			p.pushAll("bench")
			report(b, byCPU(func() { p.pushAll("bench") }, 1, hub.pid), hub.pid)
		})
	}
	series := func(n int) workload.Spec { return plain(n/1000, 1000) }
	run("counters", 50_000, traffic{}, series)
	run("deltas", 50_000, traffic{delta: true}, series)
	run("histograms", 5000, traffic{histograms: true}, series)
	run("churn", 20_000, traffic{}, func(n int) workload.Spec { return size(workload.Churn, n/1000, 1000) })
	run("senders", 50, traffic{senders: true}, func(n int) workload.Spec { return plain(n, 20) })
	run("runs", 10_000, traffic{runs: true}, func(n int) workload.Spec { return plain(n, 5) })
}

// BenchmarkPercentiles gives the hub's CPU time for each client's fetch of the p99 of every series.
func BenchmarkPercentiles(b *testing.B) {
	for _, count := range []int{1, 100} {
		tenfold(b, fmt.Sprint(count, "_clients"), 1000, func(b *testing.B, l *lab, n int) {
			b.Helper()
			hub, p := l.startOTLPHub(plain(1, n), traffic{histograms: true})
			p.pushAll("bench")
			var fetches []turnTimer
			for range count {
				c := l.dial(hub.PMCD)
				id := must(c.Lookup(l.ctx, "hub.bench.m0.p99"))
				must(c.Fetch(l.ctx, id)) // A percentile is of what has come since the client's last fetch.
				fetches = append(fetches, l.fetchTimer(c, []pcp.PMID{id}, n))
			}
			fetchAll := func() {
				for _, fetch := range fetches {
					fetch()
				}
			}
			report(b, func() time.Duration {
				p.pushAll("bench")
				return byCPU(fetchAll, count, hub.pid)()
			}, hub.pid)
		})
	}
}

// BenchmarkScrape gives pmdaopenmetrics' CPU time for a scrape that a pmlogger records.
func BenchmarkScrape(b *testing.B) {
	for _, kind := range []workload.Kind{workload.Table, workload.Churn} {
		tenfold(b, string(kind), 20_000, func(b *testing.B, l *lab, n int) {
			b.Helper()
			l.pacedInterval = time.Second
			s := l.startOurScraper(size(kind, 40, n/40))
			s.awaitScrapes(4)
			report(b, byCPU(func() { s.awaitScrapes(1) }, 1, s.pid), s.pid)
			await(s.checkOutput)
		})
	}
}

// BenchmarkCommands gives the time that pmdactl takes on a hub with that many names, all of
// them recorded, and for how much of that time it holds pmlogger.
func BenchmarkCommands(b *testing.B) {
	const services = 4
	for _, command := range []string{"record", "status", "restart", "install"} {
		tenfold(b, command, 2000, func(b *testing.B, l *lab, n int) {
			b.Helper()
			tree := l.newTree(size(workload.Funcs, n/services, 1))
			d := tree.Start(l, pcplab.Config{Self: true})
			logger := d.StartPrimaryLogger(l)
			pmdactl := pcplab.Build(l, "./cmd/pmdactl")
			install := []string{"install", pcplab.Build(l, "./cmd/pmdahub"), "--", "--listen", hublab.Socket(tree)}
			d.Output(l, pmdactl, install...)
			for i := range services {
				tree.Setenv("BENCH_PUBLISH", fmt.Sprint("s", i))
				d.Background(l, l.goAgent.argv[0])
				d.Await(l, "value", "pminfo", "-f", fmt.Sprintf("hub.s%d.m0", i))
			}
			d.Output(l, pmdactl, "record", "hub", "--allow-large")
			var held []float64
			report(b, func() time.Duration {
				args := []string{command, "hub"}
				switch command {
				case "record": // Another interval each time makes it a change.
					args = append(args, "--allow-large", "--every", fmt.Sprint(2+len(held), "m"))
				case "install":
					args = install
				}
				began, stopped := time.Now(), watchStopped(logger.PID())
				d.Output(l, pmdactl, args...)
				held = append(held, stopped().Seconds())
				return time.Since(began)
			}, 0)
			b.ReportMetric(measure.Median(held)*1e3, "ms-held")
			logger.CheckRunning(l)
		})
	}
}

// watchStopped returns a function that ends the watch, and says how long a signal has kept the process stopped.
func watchStopped(pid int) func() time.Duration {
	total := make(chan time.Duration)
	go func() {
		var stopped time.Duration
		for last := time.Now(); ; {
			select {
			case total <- stopped:
				return
			case now := <-time.After(5 * time.Millisecond):
				if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(string(status), "State:\tT") {
					stopped += now.Sub(last)
				}
				last = now
			}
		}
	}()
	return func() time.Duration { return <-total }
}
