package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/pmdago/pmda/bench/internal/workload"
)

// A traffic is a kind of push. The zero value is one process's cumulative counters, in protobuf over HTTP.
type traffic struct {
	grpc, gzip, json  bool
	delta, histograms bool
	senders           bool // each request is of a service of its own
	runs              bool // each request is of a new process
}

// A pusher sends OTLP to one address. It is not safe for concurrent use.
type pusher struct {
	traffic
	lab     *lab
	spec    workload.Spec // a request for each metric
	address string
	conn    *grpc.ClientConn
	start   time.Time
	round   int
}

// newPusher waits until the address takes pushes.
func (l *lab) newPusher(address string, spec workload.Spec, t traffic) *pusher {
	conn := must(grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	l.Cleanup(func() { conn.Close() })
	p := &pusher{traffic: t, lab: l, spec: spec, address: address, conn: conn}
	await(func() { p.send(new(metricspb.MetricsData)) })
	p.start = time.Now() // A process that is older than the hub adds only its increases.
	return p
}

func textAttributes(pairs ...string) (all []*commonpb.KeyValue) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		all = append(all, &commonpb.KeyValue{Key: pairs[0], Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: pairs[1]}}})
	}
	return all
}

// request returns this round's values of one metric, whose series have five attributes each.
func (p *pusher) request(service string, metric int) *metricspb.MetricsData {
	name, id, start, now := "m"+strconv.Itoa(metric), 0, uint64(p.start.UnixNano()), uint64(time.Now().UnixNano())
	switch {
	case p.senders:
		service, name = service+strconv.Itoa(metric), "m"
	case p.runs:
		name, id, start = "m", p.round*p.spec.Metrics+metric, now-uint64(time.Millisecond)
	}
	temporality, n := metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE, uint64(p.round)
	if p.delta {
		temporality = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	}
	sum, histogram := &metricspb.Sum{IsMonotonic: true, AggregationTemporality: temporality}, &metricspb.Histogram{AggregationTemporality: temporality}
	for i := range p.spec.Instances {
		if p.spec.Kind == workload.Churn {
			i += p.round * p.spec.Instances / 10
		}
		attributes := textAttributes("code", "200", "method", "GET", "path", "/item/"+strconv.Itoa(i), "region", "eu-west", "tier", "gold")
		sum.DataPoints = append(sum.DataPoints, &metricspb.NumberDataPoint{
			Attributes: attributes, StartTimeUnixNano: start, TimeUnixNano: now, Value: &metricspb.NumberDataPoint_AsInt{AsInt: int64(n)},
		})
		histogram.DataPoints = append(histogram.DataPoints, &metricspb.HistogramDataPoint{
			Attributes: attributes, StartTimeUnixNano: start, TimeUnixNano: now, Count: 4 * n, Sum: new(float64(n)),
			ExplicitBounds: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5}, BucketCounts: []uint64{0, n, 2 * n, 0, n, 0, 0, 0, 0, 0},
		})
	}
	m := &metricspb.Metric{Name: name, Data: &metricspb.Metric_Sum{Sum: sum}}
	if p.histograms {
		m.Data = &metricspb.Metric_Histogram{Histogram: histogram}
	}
	return &metricspb.MetricsData{ResourceMetrics: []*metricspb.ResourceMetrics{{
		Resource:     &resourcepb.Resource{Attributes: textAttributes("service.name", service, "service.instance.id", fmt.Sprintf("%032x", id))},
		ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{m}}},
	}}}
}

// pushAll sends the next values of all series.
func (p *pusher) pushAll(service string) {
	p.round++
	for m := range p.spec.Metrics {
		p.send(p.request(service, m))
	}
}

// send fails unless all of data is taken.
func (p *pusher) send(data *metricspb.MetricsData) {
	send := p.post
	if p.grpc {
		send = p.invoke
	}
	if reply := send(data); len(reply) > len(`{"partialSuccess":{}}`) {
		failf("the reply is %q", reply)
	}
}

func (p *pusher) invoke(data *metricspb.MetricsData) []byte {
	var unread emptypb.Empty
	check(p.conn.Invoke(p.lab.ctx, "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", data, &unread))
	return unread.ProtoReflect().GetUnknown()
}

func (p *pusher) post(data *metricspb.MetricsData) []byte {
	marshal, header := proto.Marshal, http.Header{"Content-Type": {"application/x-protobuf"}}
	if p.json {
		marshal = protojson.MarshalOptions{UseEnumNumbers: true}.Marshal
		header.Set("Content-Type", "application/json")
	}
	body := must(marshal(data))
	if p.gzip {
		var compressed bytes.Buffer
		w := gzip.NewWriter(&compressed)
		must(w.Write(body))
		check(w.Close())
		body = compressed.Bytes()
		header.Set("Content-Encoding", "gzip")
	}
	request := must(http.NewRequestWithContext(p.lab.ctx, http.MethodPost, "http://"+p.address+"/v1/metrics", bytes.NewReader(body)))
	request.Header = header
	reply, err := http.DefaultClient.Do(request)
	check(err)
	defer reply.Body.Close()
	text := must(io.ReadAll(reply.Body))
	if reply.StatusCode != http.StatusOK {
		failf("the reply is %s %q", reply.Status, text)
	}
	return text
}
