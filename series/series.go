// Package series serves metrics whose names only the data knows, such as the numbers
// of a JSON document. A program says "this family, these labels, this value", and the
// package gives each its name, instance and lasting ids, within limits.
//
// [Gather] suits data that is read whole when a client asks, and [New] values that
// arrive one at a time.
//
// A family becomes a metric of type double. Dots and colons separate the parts of its
// name, and other characters that PCP does not allow become underscores. Each set of
// labels becomes an instance, named like "code:200,method:GET", that has them as its
// labels in PCP. docs/bridges.md has the full rules, which the bridges share.
package series

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/histogram"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/internal/series/labelset"
)

// Options say where series are served, and how many. Only Prefix is required.
type Options struct {
	// Prefix is the name that the metrics lie below. It should hold no others.
	// [pmda.Registry.Register] refuses one that is no valid name.
	Prefix string

	// MaxSeries limits the series, of which each bucket of a histogram is one. The default
	// is 250,000, also if it is negative. They may take 1 KiB each on average, in up to 10,000 metrics.
	// At a limit new series are refused, and those that are there go on.
	MaxSeries int

	// Expire is how long a series of [New] lasts after its last value. It may stay longer,
	// by two seconds and a sixteenth of Expire. The default is an hour, and a negative
	// time means forever.
	Expire time.Duration

	_ struct{}
}

func (o Options) newSet() *engine.Set {
	const maxNames, leastBytes = 10_000, 64 << 20
	most := cmp.Or(max(o.MaxSeries, 0), 250_000)
	return engine.NewSet(o.Prefix, quota.Amount{quota.Names: maxNames, quota.Series: most, quota.Bytes: leastBytes + min(most, math.MaxInt>>11)<<10})
}

// A Set takes the values of series. It comes from [New] or [Gather], and is safe for
// concurrent use.
//
// Its methods keep none of their arguments, and allocate nothing for a known series.
// Their error says why a value was refused. It also goes to the agent's log, so a caller
// may ignore it. One about a limit wraps [github.com/pmdago/pmda/pcp.ErrTooBig].
type Set struct {
	mu       sync.Mutex     // guards the fields below
	updated  *engine.Set    // of New
	snapshot *engine.Writer // of Gather, while it reads
	labels   []labelset.Label
	steps    []histogram.Step[uint64]
}

// New returns a set, and a source that serves the latest value of each of its series.
// The set takes values whether or not the source is registered. A family keeps its kind,
// units and help until all its series have expired: a value of another kind or with other
// units is refused until then.
func New(o Options) (*Set, pmda.Source) {
	s := &Set{updated: o.newSet()}
	s.updated.TakeUpdates(cmp.Or(o.Expire, time.Hour))
	return s, s.updated.Updated()
}

// Gather returns a source that calls read once for each fetch, as it may for a request
// for names, instances or labels. Whatever read gives to the set is served, and all
// else is gone. The set is valid only during the call, and calls never overlap. Within
// one call a series takes one value and refuses any later one, except from [Set.Add].
//
// If read fails, so do the metrics. If it gave some values first, those are served.
func Gather(o Options, read func(context.Context, *Set) error) pmda.Source {
	return o.newSet().Gather(func(ctx context.Context, w *engine.Writer) error {
		s := &Set{snapshot: w}
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.snapshot = nil
		}()
		return read(ctx, s)
	})
}
