package faults

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pmdago/pmda"
)

func TestTreeThatChangesATypeSpoilsNoArchive(t *testing.T) {
	t.Parallel()
	name := pmda.Metric{Name: "faulty.found.x"}
	whole, fraction := pmda.Func(name, func() uint64 { return 7 }), pmda.Func(name, func() float64 { return 2.5 })
	var changed atomic.Bool
	var current pmda.Source
	c, log := serveRecordable(t, newRegistry(t, &pmda.Tree{Prefix: "faulty.found", Refresh: func(_ context.Context, reg *pmda.Registry) error {
		var wanted pmda.Source = whole
		if changed.Load() {
			wanted = fraction
		}
		if current == wanted {
			return nil
		}
		reg.Unregister(current)
		current = wanted
		return reg.Register(wanted)
	}}))
	logger := c.daemon.Record(t, "faulty.found")
	logger.Await(t, "value 7", name.Name)
	changed.Store(true)
	logger.Await(t, "value 2.5")
	awaitText(t, log.String, "metric changed its shape", "second_name=faulty.found.x_shape_")
	if values := c.daemon.Replay(t, logger.Finish(t), name.Name); strings.Contains(values, "4612811918334230528") {
		t.Errorf("the archive has:\n%s", values)
	}
}
