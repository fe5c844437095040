package otlp

import (
	"strconv"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/pcp"
)

// Benchmark10000Series is for profiling. scripts/bench measures the targets.
func Benchmark10000Series(b *testing.B) {
	points := make([]string, 10_000)
	for i := range points {
		points[i] = at(1, 2, 3, "code=200 method=GET path=/item/"+strconv.Itoa(i))
	}
	body, r := asProtobuf(request("service.instance.id=a", counter(cumulative, points...))), newRig(b, services.Access{})
	r.send(r.conn, body, protobufHeader...)
	source := r.handler.store.service(serviceKey{"shop", r.conn.uid}).senders[0].source
	for name, work := range map[string]func(){
		"decode": func() { must(decode([]byte(body), protobufEncoding)) },
		"push":   func() { r.send(r.conn, body, protobufHeader...) },
		"fetch":  func() { must(source.Fetch(r.call(), services.Request{PMIDs: []pcp.PMID{source.ids["n"]}})) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
		})
	}
}
