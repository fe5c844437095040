package pmda

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/pcp"
)

// RegisterSelf registers metrics about the agent itself below prefix, such as
// "web.agent". They are counters:
//
//	requests, timeouts, panics, errors
//	collector.calls, collector.time, collector.timeouts, collector.panics, collector.errors
//
// Those below collector have an instance for each source, named after its first
// metric. Timing the sources adds two clock readings to each call.
func (r *Registry) RegisterSelf(prefix string) error {
	counter := func(name, help string) Metric {
		return Metric{Name: prefix + "." + name, Help: help, Sem: pcp.Counter, Units: pcp.Count}
	}
	const (
		timeouts = "calls of callbacks that missed the deadline"
		panics   = "calls of callbacks that panicked"
		failures = "calls of callbacks that returned an error other than a bare PCP code"
	)
	type row = *guard.Guard
	err := r.Register(
		Func(counter("requests", "requests from pmcd that needed an answer"), r.status.Requests.Load),
		Func(counter("timeouts", timeouts), r.totals.Timeouts.Load),
		Func(counter("panics", panics), r.totals.Panics.Load),
		Func(counter("errors", failures), r.totals.Errors.Load),
		&Table[row]{
			InDom:   &InDom{Name: prefix + ".collector", Help: "sources of metrics, each named after its first"},
			Collect: r.collectGuards,
			Columns: []Column[row]{
				Col(counter("collector.calls", "finished calls of the source's callbacks"),
					func(g row) uint64 { return g.Calls.Load() }),
				Col(Metric{Name: prefix + ".collector.time", Help: "time taken by the source's finished calls", Sem: pcp.Counter},
					func(g row) time.Duration { return time.Duration(g.Nanos.Load()) }),
				Col(counter("collector.timeouts", timeouts), func(g row) uint64 { return g.Faults.Timeouts.Load() }),
				Col(counter("collector.panics", panics), func(g row) uint64 { return g.Faults.Panics.Load() }),
				Col(counter("collector.errors", failures), func(g row) uint64 { return g.Faults.Errors.Load() }),
			},
		})
	if err == nil {
		r.totals.Timed.Add(1)
	}
	return err
}

func (r *Registry) collectGuards(_ context.Context, rows *Rows[*guard.Guard]) error {
	guards := r.inner().Guards()
	slices.SortFunc(guards, func(a, b *guard.Guard) int { return strings.Compare(a.Name, b.Name) })
	for _, g := range guards {
		rows.Add(g.Name, g)
	}
	return nil
}
