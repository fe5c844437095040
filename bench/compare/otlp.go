package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/proto"

	"github.com/pmdago/pmda/bench/internal/measure"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var otlpSection = section{
	title: "OTLP", columns: []string{"Hub", "Baseline"}, ratio: "Hub / baseline",
	rows: []row{
		{id: "otlp/push", title: "Push 10,000 known series, against decoding them", target: 2, measure: pushAgainstDecode, spec: plain(10, 1000), rounds: 15, repeats: 10},
		{id: "otlp/memory", title: "Peak memory, 500,000 series", maxBytes: 400e6, measure: pushedMemory, spec: plain(50, 10_000), rounds: 3},
		{id: "otlp/fetch", title: "Fetch of another service during pushes, against none", target: 1.1, measure: fetchDuringPushes, spec: plain(10, 1000), rounds: 11, repeats: 201},
	},
}

// pushInterval is the pause between the pushes that go on during fetches.
const pushInterval = 20 * time.Millisecond

// A pusher sends OTLP to one hub. It is not safe for concurrent use.
type pusher struct {
	lab  *lab
	url  string
	time uint64 // of the last request's points
}

func (l *lab) startOTLPHub(spec workload.Spec) (*pcplab.PMCD, *pusher, error) {
	port, portErr := pcplab.ReservePort()
	tree, treeErr := l.newTree(spec)
	if err := errors.Join(portErr, treeErr); err != nil {
		return nil, nil, err
	}
	address := "127.0.0.1:" + strconv.Itoa(port)
	config, err := hublab.Config(tree, "--otlp", address, "--timeout", "50s")
	if err != nil {
		return nil, nil, err
	}
	config.Self, config.Options = false, []string{"-t", "60"} // A busy machine must not fail a row.
	d, err := tree.StartPMCD(config)
	if err != nil {
		return nil, nil, err
	}
	p := &pusher{lab: l, url: "http://" + address + "/v1/metrics", time: 1}
	return d, p, pcplab.Poll(func() error { return p.send(nil) })
}

func textAttribute(key, value string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}}
}

// request returns later values of some of a service's counters, whose series have three attributes each.
func (p *pusher) request(service string, first, metrics, series int) []byte {
	p.time++
	scope := new(metricspb.ScopeMetrics)
	for m := range metrics {
		sum := &metricspb.Sum{IsMonotonic: true, AggregationTemporality: metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE}
		for i := range series {
			sum.DataPoints = append(sum.DataPoints, &metricspb.NumberDataPoint{
				StartTimeUnixNano: 1, TimeUnixNano: p.time, Value: &metricspb.NumberDataPoint_AsInt{AsInt: int64(p.time)},
				Attributes: []*commonpb.KeyValue{
					{Key: "code", Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: 200}}},
					textAttribute("method", "GET"), textAttribute("path", "/item/"+strconv.Itoa(i)),
				},
			})
		}
		scope.Metrics = append(scope.Metrics, &metricspb.Metric{Name: "m" + strconv.Itoa(first+m), Data: &metricspb.Metric_Sum{Sum: sum}})
	}
	body, _ := proto.Marshal(&metricspb.MetricsData{ResourceMetrics: []*metricspb.ResourceMetrics{{ // All its text is valid.
		Resource:     &resourcepb.Resource{Attributes: []*commonpb.KeyValue{textAttribute("service.name", service), textAttribute("service.instance.id", "a")}},
		ScopeMetrics: []*metricspb.ScopeMetrics{scope},
	}}})
	return body
}

// send fails unless all of body is taken.
func (p *pusher) send(body []byte) error {
	request, err := http.NewRequestWithContext(p.lab.ctx, http.MethodPost, p.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if text, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK || len(text) > 0 {
		return errors.Join(fmt.Errorf("the hub answers %s %q", reply.Status, text), err)
	}
	return nil
}

// pushAgainstDecode compares the hub's CPU time for a request with this process's for decoding it.
func pushAgainstDecode(l *lab, r row) (result, error) {
	d, p, err := l.startOTLPHub(r.spec)
	if err != nil {
		return result{}, err
	}
	body := p.request("bench", 0, r.spec.Metrics, r.spec.Instances)
	hub, err := hublab.PID(d.Tree)
	if err = errors.Join(err, p.send(body)); err != nil {
		return result{}, err
	}
	push, err := byCPU(func() (_ time.Duration, err error) {
		for i := 0; i < r.repeats && err == nil; i++ {
			err = p.send(p.request("bench", 0, r.spec.Metrics, r.spec.Instances))
		}
		return 0, err
	}, r.repeats, hub)
	if err != nil {
		return result{}, err
	}
	// This process also encodes the pushes, so its count begins anew with each turn.
	decode := func() (time.Duration, error) {
		turn, err := byCPU(func() (_ time.Duration, err error) {
			for i := 0; i < r.repeats && err == nil; i++ {
				err = proto.Unmarshal(body, new(metricspb.MetricsData))
			}
			return 0, err
		}, r.repeats, os.Getpid())
		if err != nil {
			return 0, err
		}
		return turn()
	}
	seconds, err := runRounds(r.rounds, []turnTimer{push, decode})
	if err != nil {
		return result{}, err
	}
	return timeResult(seconds...), nil
}

// pushedMemory pushes every series, a metric to a request, and fetches them all, in each round.
func pushedMemory(l *lab, r row) (result, error) {
	d, p, err := l.startOTLPHub(r.spec)
	for round := 0; round < r.rounds && err == nil; round++ {
		for m := 0; m < r.spec.Metrics && err == nil; m++ {
			err = p.send(p.request("bench", m, 1, r.spec.Instances))
		}
		if err == nil {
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
	d, p, err := l.startOTLPHub(r.spec)
	if err != nil {
		return result{}, err
	}
	if err := p.send(p.request("quiet", 0, r.spec.Metrics, r.spec.Instances)); err != nil {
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
	body := p.request("busy", 0, r.spec.Metrics, r.spec.Instances)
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

func (p *pusher) sendUntil(stop <-chan struct{}, body []byte) error {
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
