package features

import (
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestHistogramsAreRecorded(t *testing.T) {
	t.Parallel()
	var alone pmda.Histogram
	var routes pmda.Map[pmda.Histogram]
	reg := registry(t,
		alone.Source(pmda.Metric{Name: "demo.all", Units: pcp.Seconds}),
		routes.Histograms(&pmda.InDom{Name: "demo.route"}, pmda.Metric{Name: "demo.each", Units: pcp.Seconds},
			func(h *pmda.Histogram) *pmda.Histogram { return h }))
	pmcd := lab{config: pcplab.Config{Self: true}}.start(t, reg)
	logger := pmcd.Record(t, "demo")

	for _, seconds := range []float64{0.25, 0.5, 0.5, 60} {
		alone.Observe(seconds)
		routes.Get("GET /a").Observe(seconds)
	}
	logger.Await(t, `"10-inf"] value 1`, "demo.all.bucket")
	logger.Await(t, `"0.25-0.5"] value 2`, "demo.all.bucket")
	logger.Await(t, `"GET%20/a::0.1-0.25"] value 1`, "demo.each.bucket")
	logger.Await(t, `"GET /a"] value 61.25`, "demo.each.sum")
	pmcd.Await(t, `"row":"GET /a"`, "pminfo", "-l", "demo.each.bucket")
	pmcd.Await(t, "-inf-0.0001", "pmval", "-s1", "-r", "demo.all.bucket[-inf-0.0001]")

	logger.Await(t, `"0.25-0.5"] value 2`, "demo.each.all.bucket")
	logger.Await(t, `"GET /a"] value 10`, "demo.each.p99")

	// The archive has the percentile of each interval, and a new client that of all time.
	routes.Get("GET /a").Observe(2)
	logger.Await(t, "value 1.75", "demo.each.all.p50")
	pmcd.Await(t, "value 0.4375", "pminfo", "-f", "demo.each.all.p50")
	logger.Await(t, "value 5", "demo.each.all.count")

	routes.Delete("GET /a")
	pmcd.Await(t, "value 5", "pminfo", "-f", "demo.each.all.count")
	logger.AwaitRecords(t, 2, "demo.all.count")
	pmcd.Replay(t, logger.Finish(t), "demo.each.bucket")
}
