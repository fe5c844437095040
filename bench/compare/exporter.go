package main

import (
	"bufio"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/pmdago/pmda/bench/internal/workload"
)

// bucketBounds gives each histogram ten series, with its sum and its count.
var bucketBounds = [...]string{"0.005", "0.025", "0.1", "0.25", "1", "2.5", "10", "+Inf"}

const seriesPerHistogram = len(bucketBounds) + 2

// An exporter serves families of series with five labels each, whose values rise at every scrape.
// Half of the families are histograms. With churn, a tenth of the series are new each time.
type exporter struct {
	spec         workload.Spec
	countersOnly bool
	scrapes      atomic.Int64 // that have begun
}

func (e *exporter) ServeHTTP(reply http.ResponseWriter, _ *http.Request) {
	scrape := int(e.scrapes.Add(1))
	reply.Header().Set("Content-Type", "text/plain; version=0.0.4")
	w := bufio.NewWriterSize(reply, 64<<10)
	defer w.Flush()
	labels := func(i int) string {
		run := 0
		if e.spec.Kind == workload.Churn {
			run = (scrape + i) / 10
		}
		return fmt.Sprintf(`code="%d",method="GET",path="/api/v1/item/%d",pod="web-%d",zone="eu-west-1a"`, 200+i%5, i, run)
	}
	for m := range e.spec.Metrics {
		if m%2 == 0 || e.countersOnly {
			fmt.Fprintf(w, "# HELP m%d_total Requests served.\n# TYPE m%[1]d_total counter\n", m)
			for i := range e.spec.Instances {
				fmt.Fprintf(w, "m%d_total{%s} %d\n", m, labels(i), 1000*i+scrape)
			}
			continue
		}
		fmt.Fprintf(w, "# HELP m%d_seconds Time to answer.\n# TYPE m%[1]d_seconds histogram\n", m)
		for i := range e.spec.Instances / seriesPerHistogram {
			own := labels(i)
			for b, bound := range bucketBounds {
				fmt.Fprintf(w, "m%d_seconds_bucket{%s,le=%q} %d\n", m, own, bound, (b+1)*scrape)
			}
			fmt.Fprintf(w, "m%d_seconds_sum{%s} %d.25\nm%[1]d_seconds_count{%[2]s} %[4]d\n", m, own, i+scrape, len(bucketBounds)*scrape)
		}
	}
}
