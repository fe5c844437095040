// Jobs serves the queues of a job broker: a table whose instances come and go,
// with labels and a limit that pmstore can change. The broker is simulated, so
// that there is something to watch:
//
//	pmdactl run ./examples/jobs
//	pmval jobs.waiting
//	pmstore -i mail jobs.limit 1
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

const maxLimit = 64

var tick = flag.Duration("tick", time.Second, "how long each simulated job takes")

var agent = pmda.Agent{Name: "jobs", Domain: 481, Credentials: true}

func main() { agent.Main(setup) }

func setup(ctx context.Context, reg *pmda.Registry) error {
	if *tick <= 0 {
		return fmt.Errorf("--tick is %v, and must be positive", *tick)
	}
	b := newBroker()
	go b.run(ctx, *tick)
	return reg.Register(queueTable(b))
}

func queueTable(b *broker) pmda.Source {
	return &pmda.Table[queue]{
		InDom: &pmda.InDom{Name: "jobs.queue", Help: "job queues", Expire: time.Hour},
		Collect: func(_ context.Context, rows *pmda.Rows[queue]) error {
			for _, q := range b.snapshot() {
				rows.Add(q.name, q)
			}
			return nil
		},
		Labels: func(q queue) pcp.Labels {
			return pcp.Labels{pcp.NewLabel("team", q.team), pcp.NewLabel("temporary", q.temporary).Optional()}
		},
		Columns: []pmda.Column[queue]{
			pmda.Col(pmda.Metric{Name: "jobs.waiting", Help: "jobs not yet started", Units: pcp.Count},
				func(q queue) uint32 { return q.waiting }),
			pmda.Col(pmda.Metric{Name: "jobs.running", Help: "jobs under way", Units: pcp.Count},
				func(q queue) uint32 { return q.running }),
			pmda.Col(pmda.Metric{Name: "jobs.done", Help: "jobs finished", Sem: pcp.Counter, Units: pcp.Count},
				func(q queue) uint64 { return q.done }),
			pmda.Col(pmda.Metric{Name: "jobs.busy", Help: "time spent on finished jobs", Sem: pcp.Counter},
				func(q queue) time.Duration { return q.busy }),
			pmda.Col(pmda.Metric{
				Name: "jobs.limit", Sem: pcp.Discrete, Units: pcp.Count,
				Help: "most jobs run at once\nRoot and the agent's own user may store a limit from 0, which pauses the queue, to 64.",
			}, func(q queue) uint32 { return q.limit }).CheckStore(checkLimit).OnStore(b.setLimit),
		},
	}
}

// checkLimit sees every value of a request before any of them is applied.
func checkLimit(ctx context.Context, _ pcp.Instance, limit uint32) error {
	if uid, known := pmda.ClientFrom(ctx).UserID(); !known || uid != 0 && uid != os.Getuid() {
		return pcp.ErrPermission
	}
	if limit > maxLimit {
		return fmt.Errorf("a limit of %d is over %d: %w", limit, maxLimit, pcp.ErrBadStore)
	}
	return nil
}
