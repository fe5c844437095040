// Service keeps Prometheus counters, as an instrumented program does. Given an
// address, it serves them there with promhttp. Otherwise it publishes them to the
// hub with prombridge. BENCH_METRICS and BENCH_INSTANCES give the size.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/prombridge"
)

func main() {
	spec, err := workload.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	prom := prometheus.NewRegistry()
	for m := range spec.Metrics {
		options := prometheus.CounterOpts{Name: "m" + strconv.Itoa(m) + "_total", Help: "requests served"}
		counters := promauto.With(prom).NewCounterVec(options, []string{"code", "method", "path"})
		for i := range spec.Instances {
			counters.WithLabelValues("200", "GET", "/item/"+strconv.Itoa(i)).Add(float64(m + i))
		}
	}
	if len(os.Args) > 1 {
		server := http.Server{Addr: os.Args[1], Handler: promhttp.HandlerFor(prom, promhttp.HandlerOpts{}), ReadHeaderTimeout: time.Minute}
		log.Fatal(server.ListenAndServe())
	}
	var reg pmda.Registry
	if err := reg.Register(prombridge.New("bench", prom)); err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "bench", Timeout: 25 * time.Second} // A busy machine must not fail a row.
	log.Fatal(agent.Publish(context.Background(), &reg))
}
