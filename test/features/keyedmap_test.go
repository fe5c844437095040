package features

import (
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestLabelledCountsAreRecorded(t *testing.T) {
	t.Parallel()
	type request struct {
		Route  string
		Status int
	}
	type counts struct {
		Requests atomic.Uint64  `pcp:",counter,count"`
		Latency  pmda.Histogram `pcp:",sec"`
	}
	traffic := pmda.KeyedMap[request, counts]{MaxRows: 2}
	pmcd := lab{config: pcplab.Config{Self: true}}.start(t, registry(t, traffic.Source("demo.http")))
	for _, r := range []request{{`GET /"a"`, 200}, {`GET /"a"`, 200}, {"/b", 500}, {"/c", 404}, {"/d", 404}, {"/e", 404}} {
		row := traffic.Get(r)
		row.Requests.Add(1)
		row.Latency.Observe(0.5)
	}
	logger := pmcd.Record(t, "demo")
	logger.Await(t, `"GET%20/"a"::200"] value 2`, "demo.http.requests")
	logger.Await(t, `"__overflow__"] value 3`, "demo.http.requests")
	logger.Await(t, `"/b::500::0.25-0.5"] value 1`, "demo.http.latency.bucket")
	logger.Await(t, "value 6", "demo.http.latency.all.count")

	traffic.Delete(request{"/b", 500})
	traffic.Get(request{"/c", 404}).Requests.Add(1)
	logger.Await(t, `"/c::404"] value 1`, "demo.http.requests")
	wantNone(t, pmcd.Output(t, "pminfo", "-f", "demo.http.requests"), "/b::500")
	wantAll(t, pmcd.Output(t, "pminfo", "-l", "demo.http.requests"), `"route":"GET /\"a\"","status":200`, `"overflow":true`)

	archive := logger.Finish(t)
	wantAll(t, pmcd.Output(t, "pmdumplog", "-e", archive), `"route":"/b"`) // pmlogger 6 records no labels for later rows.
	pmcd.Replay(t, archive, "demo.http.requests")
}
