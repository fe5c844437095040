package otlp

import (
	"fmt"
	"testing"
	"time"
	"unsafe"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// manySeries returns a request for each kind of instrument, with that many series.
func manySeries(series int) map[string]string {
	start := time.Now()
	points := func(fields string) (all []string) {
		for i := range series {
			all = append(all, pointJSON(start, start.Add(minute), fmt.Sprint("code=ok method=GET region=west tier=gold path=/item/", i), fields))
		}
		return all
	}
	return map[string]string{
		"counter":   request("", counter(cumulative, points(`"asInt":3`)...)),
		"delta":     request("", counter(delta, points(`"asInt":3`)...)),
		"gauge":     request("", gauge("n", points(`"asDouble":0.5`)...)),
		"histogram": request("", metricJSON("n", "histogram", delta, points(`"count":6,"sum":9,"explicitBounds":[1,2,5,10],"bucketCounts":[1,2,3,0,0]`)...)),
	}
}

func (r *rig) consume(body []byte) {
	if outcome := must(r.store.Consume(receiver.Push{Request: must(wire.Parse(body)), UID: services.TokenUser})); outcome.Rejected > 0 {
		r.t.Fatal(outcome)
	}
}

func TestAKnownSeriesNeedsNoAllocation(t *testing.T) {
	for kind, text := range manySeries(1000) {
		r, body := newRig(t, services.Options{}), asProtobuf(text)
		r.consume(body)
		if n := testing.AllocsPerRun(10, func() { r.consume(body) }); n > 50 {
			t.Errorf("1,000 points of a %s take %v allocations", kind, n)
		}
	}
}

func TestInstrumentsShareTheTextOfEqualAttributes(t *testing.T) {
	r, start := newRig(t, services.Options{}), time.Now()
	r.push(counter(cumulative, since(start, 1, "k=a"), since(start, 2, "k=b")), gauge("g", since(start, 3, "k=c"), since(start, 4, "k=b")))
	r.want("g", values{"k:c": 3, "k:b": 4})
	address := func(metric string, id int32) *byte { return unsafe.StringData(r.instances(r.desc(metric))[id]) }
	if address("hub.shop.n", 1) != address("hub.shop.g", 1) {
		t.Error("the name k:b is kept twice")
	}
}

// Benchmark10000Series is for profiling. scripts/bench measures the targets.
func Benchmark10000Series(b *testing.B) {
	for kind, text := range manySeries(10_000) {
		r, body, json := newRig(b, services.Options{}), asProtobuf(text), []byte(text)
		r.consume(body)
		var vectors []*pdu.Vector
		for _, leaf := range r.table.Leaves(r.call(), "hub") {
			vectors = append(vectors, &pdu.Vector{PMID: leaf.PMID})
		}
		for name, work := range map[string]func(){
			"push": func() { r.consume(body) },
			"new":  func() { newRig(b, services.Options{}).consume(body) },
			"json": func() { body, _, _ = wire.AppendFromJSON(body[:0], json) },
			"fetch": func() {
				for _, v := range vectors {
					v.Empty()
				}
				r.table.Fetch(r.call(), vectors, nil)
			},
		} {
			b.Run(kind+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					work()
				}
			})
		}
	}
}
