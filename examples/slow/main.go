// Slow is an agent that starts slowly and has a collector that hangs. Either
// would make pmcd drop a C agent; this one stays, and needs no code for it.
//
// Try it with: pmdactl run ./examples/slow -- --fetch-delay=1m
package main

import (
	"context"
	"flag"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	startDelay := flag.Duration("start-delay", 0, "how long start-up takes")
	fetchDelay := flag.Duration("fetch-delay", 0, "how long each reading of slow.stuck takes")

	agent := pmda.Agent{Name: "slow", Domain: 491}
	agent.Main(func(ctx context.Context, reg *pmda.Registry) error {
		// Each Func is a collector of its own, and calls of one never overlap.
		var quick, stuck uint64
		err := reg.Register(
			pmda.Func(counter("slow.quick", "readings of a healthy collector"), func() uint64 {
				quick++
				return quick
			}),
			pmda.Func(counter("slow.stuck", "readings of a collector that sleeps for --fetch-delay"), func() uint64 {
				time.Sleep(*fetchDelay)
				stuck++
				return stuck
			}))
		if err != nil {
			return err
		}

		// Until this function returns, clients can see both metrics, and are
		// told to try again for their values.
		select {
		case <-time.After(*startDelay):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func counter(name, help string) pmda.Metric {
	return pmda.Metric{Name: name, Help: help, Sem: pcp.Counter, Units: pcp.Count}
}
