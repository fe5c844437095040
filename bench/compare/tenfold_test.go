package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// tenfold runs work that has no peer at one size and at ten times that.
func tenfold(b *testing.B, name string, size int, work func(b *testing.B, l *lab, size int)) {
	b.Helper()
	for _, n := range []int{size, 10 * size} {
		b.Run(name+"/"+strconv.Itoa(n), func(b *testing.B) { work(b, testLab(b, false), n) })
	}
}

// report gives the median time of a timer, and the peak memory of a process unless pid is 0.
func report(b *testing.B, timer turnTimer, pid int) {
	b.Helper()
	var seconds []float64
	for b.Loop() {
		took, err := timer()
		pcplab.Check(b, err)
		seconds = append(seconds, took.Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(measure.Median(seconds)*1e3, "ms")
	if pid != 0 {
		peak, err := measure.MemoryBytes(pid, "VmHWM")
		pcplab.Check(b, err)
		b.ReportMetric(peak/1e6, "MB")
	}
}

func startPushed(b *testing.B, l *lab, spec workload.Spec, t traffic) (d *pcplab.PMCD, p *pusher, hub int) {
	b.Helper()
	d, p, err := l.startOTLPHub(spec, t)
	pcplab.Check(b, err)
	hub, err = hublab.PID(d.Tree)
	pcplab.Check(b, err)
	return d, p, hub
}

// BenchmarkPush gives the hub's CPU time for a push of everything.
func BenchmarkPush(b *testing.B) {
	run := func(name string, size int, t traffic, spec func(n int) workload.Spec) {
		tenfold(b, name, size, func(b *testing.B, l *lab, n int) {
			b.Helper()
			_, p, hub := startPushed(b, l, spec(n), t)
			pcplab.Check(b, p.pushAll("bench"))
			timer, err := byCPU(func() (time.Duration, error) { return 0, p.pushAll("bench") }, 1, hub)
			pcplab.Check(b, err)
			report(b, timer, hub)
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
			d, p, hub := startPushed(b, l, plain(1, n), traffic{histograms: true})
			pcplab.Check(b, p.pushAll("bench"))
			clients := make([]*pmcd.Client, count)
			for i := range clients {
				c, err := pmcd.Dial(b.Context(), "unix", d.Socket(), pmcd.Options{})
				pcplab.Check(b, err)
				defer c.Close()
				clients[i] = c
			}
			id, err := clients[0].Lookup(b.Context(), "hub.bench.m0.p99")
			pcplab.Check(b, err)
			fetchAll := func(want int) (time.Duration, error) {
				for _, c := range clients {
					if reply, err := c.Fetch(b.Context(), id); err != nil {
						return 0, err
					} else if got := len(reply.Vectors[0].Instances); got < want {
						return 0, fmt.Errorf("got %d values, want %d", got, want)
					}
				}
				return 0, nil
			}
			_, err = fetchAll(0) // A percentile is of what has come since the client's last fetch.
			pcplab.Check(b, err)
			report(b, func() (time.Duration, error) {
				pcplab.Check(b, p.pushAll("bench"))
				timer, err := byCPU(func() (time.Duration, error) { return fetchAll(n) }, count, hub)
				pcplab.Check(b, err)
				return timer()
			}, hub)
		})
	}
}

// BenchmarkScrape gives pmdaopenmetrics' CPU time for a scrape that a pmlogger records.
func BenchmarkScrape(b *testing.B) {
	for _, kind := range []workload.Kind{workload.Table, workload.Churn} {
		tenfold(b, string(kind), 20_000, func(b *testing.B, l *lab, n int) {
			b.Helper()
			l.pacedInterval = time.Second
			s := &scraper{exporter: exporter{spec: size(kind, 40, n/40)}}
			tree, err := l.newTree(s.spec)
			pcplab.Check(b, err)
			pcplab.Check(b, l.startOurScraper(tree, s, l.serve(&s.exporter)))
			pcplab.Check(b, s.awaitScrapes(4))
			timer, err := byCPU(func() (time.Duration, error) { return 0, s.awaitScrapes(1) }, 1, s.pid)
			pcplab.Check(b, err)
			report(b, timer, s.pid)
			pcplab.Eventually(b, s.check)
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
			tree, err := l.newTree(size(workload.Funcs, n/services, 1))
			pcplab.Check(b, err)
			d := tree.Start(b, pcplab.Config{Self: true})
			logger := d.StartPrimaryLogger(b)
			pmdactl := pcplab.Build(b, "./cmd/pmdactl")
			install := []string{"install", pcplab.Build(b, "./cmd/pmdahub"), "--", "--listen", hublab.Socket(tree)}
			d.Output(b, pmdactl, install...)
			for i := range services {
				tree.Setenv("BENCH_PUBLISH", fmt.Sprint("s", i))
				d.Background(b, l.goAgent.argv[0])
				d.Await(b, "value", "pminfo", "-f", fmt.Sprintf("hub.s%d.m0", i))
			}
			d.Output(b, pmdactl, "record", "hub", "--allow-large")
			var held []float64
			report(b, func() (time.Duration, error) {
				args := []string{command, "hub"}
				switch command {
				case "record": // Another interval each time makes it a change.
					args = append(args, "--allow-large", "--every", fmt.Sprint(2+len(held), "m"))
				case "install":
					args = install
				}
				began, stopped := time.Now(), watchStopped(logger.PID())
				_, err := d.Run(pmdactl, args...)
				held = append(held, stopped().Seconds())
				return time.Since(began), err
			}, 0)
			b.ReportMetric(measure.Median(held)*1e3, "ms-held")
			logger.CheckRunning(b)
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
				if state, _ := measure.ProcField(fmt.Sprintf("/proc/%d/status", pid), "State"); strings.HasPrefix(state, "T") {
					stopped += now.Sub(last)
				}
				last = now
			}
		}
	}()
	return func() time.Duration { return <-total }
}
