package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/hublab"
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

func (l *lab) startOTLPHub(spec workload.Spec, t traffic) (*pcplab.PMCD, *pusher, error) {
	port, portErr := pcplab.ReservePort()
	tree, treeErr := l.newTree(spec)
	p, pusherErr := l.newPusher(fmt.Sprint("127.0.0.1:", port), spec, t)
	if err := errors.Join(portErr, treeErr, pusherErr); err != nil {
		return nil, nil, err
	}
	config, err := hublab.Config(tree, "--otlp", p.address, "--timeout", "50s")
	if err != nil {
		return nil, nil, err
	}
	config.Self, config.Options = false, []string{"-t", "60"} // A busy machine must not fail a row.
	d, err := tree.StartPMCD(config)
	if err == nil {
		err = p.awaitPort()
	}
	p.start = time.Now() // A process that is older than the hub adds only its increases.
	return d, p, err
}

func (p *pusher) awaitPort() error {
	return pcplab.Poll(func() error { return p.send(new(metricspb.MetricsData)) })
}

const dropConfig = `{receivers: {otlp: {protocols: {%s: {endpoint: %q}}}}, exporters: {nop: },
  service: {pipelines: {metrics: {receivers: [otlp], exporters: [nop]}}}}`

// startCollector starts one that receives OTLP and drops it.
func (l *lab) startCollector(tree *pcplab.Tree, spec workload.Spec, t traffic) (pid int, _ *pusher, _ error) {
	programs, findErr := pcplab.FindPrograms("otelcol")
	port, portErr := pcplab.ReservePort()
	p, pusherErr := l.newPusher(fmt.Sprint("127.0.0.1:", port), spec, t)
	config := fmt.Appendf(nil, dropConfig, map[bool]string{false: "http", true: "grpc"}[t.grpc], p.address)
	if err := errors.Join(findErr, portErr, pusherErr, os.WriteFile(tree.Path("otelcol.yaml"), config, 0o644)); err != nil {
		return 0, nil, err
	}
	collector, err := tree.Launch(programs.Command(l.ctx, "otelcol", "--config", tree.Path("otelcol.yaml")))
	if err != nil {
		return 0, nil, err
	}
	return collector.PID(), p, p.awaitPort()
}

// pushRow compares the CPU time of a point.
func pushRow(id, title string, target float64, spec workload.Spec, t traffic) row {
	measure := func(l *lab, r row) (result, error) {
		d, toHub, err := l.startOTLPHub(r.spec, t)
		if err != nil {
			return result{}, err
		}
		hub, hubErr := hublab.PID(d.Tree)
		collector, toCollector, err := l.startCollector(d.Tree, r.spec, t)
		if err = errors.Join(err, hubErr); err != nil {
			return result{}, err
		}
		ours, ourErr := toHub.cpuPerPoint(hub)
		theirs, theirErr := toCollector.cpuPerPoint(collector)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return result{}, err
		}
		seconds, err := runRounds(r.rounds, []turnTimer{ours, theirs})
		if err != nil {
			return result{}, err
		}
		return timeResult(seconds...), nil
	}
	return row{id: "otlp/" + id, title: "CPU time of a point, " + title, target: target, measure: measure, spec: spec, rounds: 10}
}

// cpuPerPoint returns a timer whose turn pushes every series, after two that are not timed.
func (p *pusher) cpuPerPoint(pid int) (turnTimer, error) {
	if err := errors.Join(p.pushAll("bench"), p.pushAll("bench")); err != nil {
		return nil, err
	}
	return byCPU(func() (time.Duration, error) { return 0, p.pushAll("bench") }, p.spec.Metrics*p.spec.Instances, pid)
}

// pushedMemory pushes every series, and fetches them all, in each round.
func pushedMemory(l *lab, r row) (result, error) {
	d, p, err := l.startOTLPHub(r.spec, traffic{})
	for round := 0; round < r.rounds && err == nil; round++ {
		if err = p.pushAll("bench"); err == nil {
			_, err = l.subtreeTimer(d, "hub.bench", r.spec, 1)
		}
	}
	if err != nil {
		return result{}, err
	}
	hub, err := hublab.PID(d.Tree)
	if err != nil {
		return result{}, err
	}
	peak, err := measure.MemoryBytes(hub, "VmHWM")
	return result{Cells: cells{formatBytes(peak)}, Bytes: peak}, err
}

// fetchDuringPushes compares the median time to fetch one service while another pushes, and while none does.
func fetchDuringPushes(l *lab, r row) (result, error) {
	d, p, err := l.startOTLPHub(r.spec, traffic{})
	if err != nil {
		return result{}, err
	}
	if err := p.pushAll("quiet"); err != nil {
		return result{}, err
	}
	fetch, err := l.subtreeTimer(d, "hub.quiet", r.spec, 1)
	if err != nil {
		return result{}, err
	}
	quiet := func() (time.Duration, error) {
		seconds, err := runTurns(r.repeats, fetch)
		return time.Duration(measure.Median(seconds) * float64(time.Second)), err
	}
	body := p.request("busy", 0)
	busy := func() (time.Duration, error) {
		stop, stopped := make(chan struct{}), make(chan error)
		go func() { stopped <- p.sendUntil(stop, body) }()
		took, err := quiet()
		close(stop)
		return took, errors.Join(err, <-stopped)
	}
	seconds, err := runRounds(r.rounds, []turnTimer{busy, quiet})
	if err != nil {
		return result{}, err
	}
	return timeResult(seconds...), nil
}

// runTurns returns the seconds of n turns. After an error, the rest are 0.
func runTurns(n int, turn turnTimer) ([]float64, error) {
	seconds := make([]float64, n)
	for i := range seconds {
		took, err := turn()
		if err != nil {
			return seconds, err
		}
		seconds[i] = took.Seconds()
	}
	return seconds, nil
}

func (p *pusher) sendUntil(stop <-chan struct{}, body *metricspb.MetricsData) error {
	for {
		if err := p.send(body); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(pushInterval):
		}
	}
}
