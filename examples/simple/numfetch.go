package main

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// A fetchCounter is a Registry that also counts fetches, whichever metrics they ask for.
type fetchCounter struct {
	*pmda.Registry
	count atomic.Uint32
}

func (c *fetchCounter) wrap(reg *pmda.Registry) pmda.Handler {
	c.Registry = reg
	return c
}

func (c *fetchCounter) Fetch(ctx context.Context, f *pmda.Fetch) error {
	c.count.Add(1)
	return c.Registry.Fetch(ctx, f)
}

func (c *fetchCounter) metric() pmda.Source {
	return pmda.Func(pmda.Metric{
		Name: "simple.numfetch", ID: pmda.FixedID(0, 0),
		Help: "fetches served so far\nEach fetch counts once, whichever metrics it names. pmstore sets the count.",
	}, c.count.Load).OnStore(c.set)
}

// set refuses a count that is too large, yet resets it, as the C agent does.
// A new agent would refuse it in CheckStore, before anything changes.
func (c *fetchCounter) set(_ context.Context, n uint32) error {
	if n > math.MaxInt32 {
		c.count.Store(0)
		return pcp.ErrBadStore
	}
	c.count.Store(n)
	return nil
}
