package pmda_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// Clients see these metrics as hub.shop.busy and hub.shop.hits.
//
//nolint:errcheck // Publish logs whatever goes wrong.
func ExampleAgent_Publish() {
	ctx := context.Background()
	var reg pmda.Registry
	var busy atomic.Int64
	var hits pmda.Map[atomic.Uint64]
	err := reg.Register(
		pmda.Func(pmda.Metric{Name: "shop.busy", Help: "requests being served"}, busy.Load),
		hits.Table(&pmda.InDom{Name: "shop.route"},
			pmda.Col(pmda.Metric{Name: "shop.hits", Sem: pcp.Counter, Units: pcp.Count}, (*atomic.Uint64).Load)))
	if err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "shop"}
	go agent.Publish(ctx, &reg)

	http.HandleFunc("/search", func(_ http.ResponseWriter, r *http.Request) {
		busy.Add(1)
		defer busy.Add(-1)
		hits.Get(r.Pattern).Add(1)
	})
}

// Each process is an instance of every metric.
func ExampleAgent_Publish_replicas() {
	var reg pmda.Registry
	if err := reg.Register(pmda.Func(pmda.Metric{Name: "shop.pid"}, os.Getpid)); err != nil {
		log.Fatal(err)
	}
	agent := pmda.Agent{Name: "shop", Replica: os.Getenv("REPLICA")}
	log.Print(agent.Publish(context.Background(), &reg))
}
