// Package prombridge serves a program's Prometheus metrics to PCP, from inside
// the program and with no scraping:
//
//	var reg pmda.Registry
//	err := reg.Register(prombridge.New("shop.prom", prometheus.DefaultGatherer))
//	...
//	agent := pmda.Agent{Name: "shop"}
//	err = agent.Publish(ctx, &reg)
//
// Each sample name, such as latency_seconds_bucket, becomes a metric of type
// double. Each label set becomes an instance, named like "code:200,method:GET",
// that has the same labels in PCP. docs/bridges.md has the full rules.
package prombridge

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/series/engine"
)

// New returns a source that serves whatever g gathers below prefix, which
// should hold no other metrics. Families and series may come and go.
//
// Each fetch calls g.Gather once, as may a request for names, instances or
// labels; the calls never overlap. If Gather returns an error with some families,
// those are served and the error is logged.
func New(prefix string, g prometheus.Gatherer) pmda.Source {
	return engine.Gather(prefix, func(_ context.Context, w *engine.Writer) error {
		families, err := g.Gather()
		for _, f := range families {
			writeFamily(w, f)
		}
		return err
	})
}
