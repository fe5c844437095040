// Kiosk is a service that publishes before it has registered its metric.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	var agent pmda.Agent
	flag.StringVar(&agent.Name, "name", "kiosk", "the name to publish under")
	flag.StringVar(&agent.Addr, "addr", "", "the hub's socket")
	delay := flag.Duration("delay", 0, "wait this long to register")
	flag.Parse()

	var reg pmda.Registry
	register := func() {
		if err := reg.Register(pmda.Func(pmda.Metric{Name: "kiosk.papers", Help: "papers in stock", Units: pcp.Count}, func() int { return 12 })); err != nil {
			log.Fatal(err)
		}
	}
	if *delay > 0 {
		time.AfterFunc(*delay, register)
	} else {
		register()
	}
	log.Fatal(agent.Publish(context.Background(), &reg))
}
