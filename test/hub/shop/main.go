// Shop is a service for the tests to kill. Its versions disagree on the names and
// shapes of metrics, and each process meets its instances in another order.
package main

import (
	"context"
	"flag"
	"log"
	"math/rand/v2"
	"os"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// An item's value is the length of its name, so that an archive shows any mix-up.
var items = []string{"tea", "iced tea", "iced coffee", "soup"}

func main() {
	var agent pmda.Agent
	flag.StringVar(&agent.Name, "name", "shop", "the service's `name`")
	flag.StringVar(&agent.Replica, "replica", "", "the replica's `name`")
	version := flag.Int("version", 0, "which metrics to serve, from 0 to 3")
	flag.Parse()

	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	size := pmda.Metric{Name: "size"}
	var reg pmda.Registry
	err := reg.Register(
		pmda.Func(pmda.Metric{Name: "pid"}, os.Getpid),
		&pmda.Table[string]{
			InDom: &pmda.InDom{Name: "items"},
			Collect: func(_ context.Context, rows *pmda.Rows[string]) error {
				for _, item := range items {
					rows.Add(item, item)
				}
				return nil
			},
			Labels:  func(item string) pcp.Labels { return pcp.Labels{pcp.NewLabel("item", item)} },
			Columns: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: "orders"}, func(item string) int { return len(item) })},
		},
		[]pmda.Source{
			pmda.Func(size, func() uint64 { return 7 }),
			pmda.Func(pmda.Metric{Name: "size", Aliases: []string{"bulk"}}, func() uint32 { return 7 }),
			pmda.Func(size, func() string { return "seven" }),
			pmda.Func(pmda.Metric{Name: "size.bytes", Units: pcp.Bytes}, func() float64 { return 7 }),
		}[*version],
	)
	if err == nil {
		err = agent.Publish(context.Background(), &reg)
	}
	log.Fatal(err)
}
