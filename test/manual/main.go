// Manual is the agent whose test docs/testing.md quotes.
package main

import (
	"context"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

var agent = pmda.Agent{Name: "jobs", Domain: 481, Credentials: true}

func main() { agent.Main(setup) }

func setup(_ context.Context, reg *pmda.Registry) error {
	var limit uint32
	return reg.Register(&pmda.Table[uint32]{
		InDom: &pmda.InDom{Name: "jobs.queue", Help: "queues"},
		Collect: func(_ context.Context, rows *pmda.Rows[uint32]) error {
			rows.Add("mail", limit)
			return nil
		},
		Columns: []pmda.Column[uint32]{
			pmda.Col(pmda.Metric{Name: "jobs.limit", Help: "jobs that may run at once"}, func(n uint32) uint32 { return n }).
				OnStore(func(_ context.Context, _ pcp.Instance, n uint32) error {
					limit = n
					return nil
				}),
		},
	})
}
