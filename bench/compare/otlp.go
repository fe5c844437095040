package main

import (
	"fmt"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var otlpSection = section{
	title: "OTLP", columns: []string{"Hub", "Collector that drops all"}, ratio: "Hub / Collector",
	rows: []row{
		pushRow("push", "200,000 counters, HTTP", 0.33, plain(25, 8000), traffic{}),
		pushRow("grpc", "200,000 counters, gRPC", 0.33, plain(25, 8000), traffic{grpc: true}),
		pushRow("gzip", "200,000 counters, HTTP with gzip", 0, plain(25, 8000), traffic{gzip: true}),
		pushRow("json", "20,000 counters, JSON", 1, plain(5, 4000), traffic{json: true}),
		pushRow("deltas", "200,000 deltas", 0, plain(25, 8000), traffic{delta: true}),
		pushRow("histograms", "20,000 histograms of 10 buckets", 0, plain(10, 2000), traffic{histograms: true}),
		pushRow("churn", "20,000 counters, 10% of them new", 0, size(workload.Churn, 10, 2000), traffic{}),
		pushRow("senders", "500 services of 20 counters", 0, plain(500, 20), traffic{senders: true}),
		pushRow("runs", "100,000 short runs of 5 counters", 0, plain(10_000, 5), traffic{runs: true}),
		{id: "otlp/memory", title: "Peak memory, 200,000 series", maxBytes: 70e6, measure: pushedMemory, spec: plain(25, 8000), rounds: 10},
		{id: "otlp/fetch", title: "Fetch of another service during pushes, against none", target: 1.1, measure: fetchDuringPushes, spec: plain(1, 10_000), rounds: 11, repeats: 201},
	},
}

// pushInterval is the pause between the pushes that go on during fetches.
const pushInterval = 20 * time.Millisecond

func (l *lab) startOTLPHub(spec workload.Spec, t traffic) (benchHub, *pusher) {
	address := l.address()
	return l.startHub(spec, "--otlp", address, "--timeout", "50s"), l.newPusher(address, spec, t)
}

const dropConfig = `{receivers: {otlp: {protocols: {%s: {endpoint: %q}}}}, exporters: {nop: },
  service: {pipelines: {metrics: {receivers: [otlp], exporters: [nop]}}}}`

// startCollector starts one that receives OTLP and drops it.
func (l *lab) startCollector(tree *pcplab.Tree, spec workload.Spec, t traffic) (pid int, _ *pusher) {
	address, protocol := l.address(), "http"
	if t.grpc {
		protocol = "grpc"
	}
	config := tree.WriteFile(l, "otelcol.yaml", fmt.Sprintf(dropConfig, protocol, address))
	collector := must(tree.Launch(pcplab.NeedPrograms(l, "otelcol").Command(l.ctx, "otelcol", "--config", config)))
	return collector.PID(), l.newPusher(address, spec, t)
}

// pushRow compares the CPU time of a point.
func pushRow(id, title string, target float64, spec workload.Spec, t traffic) row {
	measure := func(l *lab, r row) result {
		hub, toHub := l.startOTLPHub(r.spec, t)
		collector, toCollector := l.startCollector(hub.Tree, r.spec, t)
		return compare(r, toHub.cpuPerPoint(hub.pid), toCollector.cpuPerPoint(collector))
	}
	return row{id: "otlp/" + id, title: "CPU time of a point, " + title, target: target, measure: measure, spec: spec, rounds: 10}
}

// cpuPerPoint returns a timer whose turn pushes every series, after two that are not timed.
func (p *pusher) cpuPerPoint(pid int) turnTimer {
	p.pushAll("bench")
	p.pushAll("bench")
	return byCPU(func() { p.pushAll("bench") }, p.spec.Metrics*p.spec.Instances, pid)
}

// pushedMemory pushes every series, and fetches them all, in each round.
func pushedMemory(l *lab, r row) result {
	hub, p := l.startOTLPHub(r.spec, traffic{})
	for range r.rounds {
		p.pushAll("bench")
		l.subtreeTimer(hub.PMCD, "hub.bench", r.spec)
	}
	return bytesResult(peakBytes(hub.pid))
}

// fetchDuringPushes compares the median time to fetch one service while another pushes, and while none does.
func fetchDuringPushes(l *lab, r row) result {
	hub, p := l.startOTLPHub(r.spec, traffic{})
	p.pushAll("quiet")
	fetch, body := l.subtreeTimer(hub.PMCD, "hub.quiet", r.spec), p.request("busy", 0)
	quiet := func() time.Duration { return runTurns(r.repeats, fetch) }
	busy := func() time.Duration {
		stop, stopped := make(chan struct{}), make(chan error)
		go func() { stopped <- catch(func() { p.sendUntil(stop, body) }) }()
		defer func() {
			close(stop)
			check(<-stopped)
		}()
		return quiet()
	}
	return compare(r, busy, quiet)
}

func (p *pusher) sendUntil(stop <-chan struct{}, body *metricspb.MetricsData) {
	for {
		p.send(body)
		select {
		case <-stop:
			return
		case <-time.After(pushInterval):
		}
	}
}
