package openmetrics

import (
	"context"
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

// describeCarried makes known the metrics that only the Python agent has served.
// A pmlogger that ran through the switch exits unless it finds each of its metrics
// with the descriptor that it had, even if the source is down.
//
// Each is registered and removed at once, which leaves it described but not listed.
func (ms *metricSet) describeCarried(rules *config.Rules) {
	samples, cluster := ms.numbers.CarriedNames(), ms.numbers.Cluster()
	for item, sample := range samples {
		if ms.numbers.Record(sample).State != ids.Unseen {
			continue
		}
		t := target{name: ms.prefix + "." + promname.Metric(sample), slot: ids.Slot{Cluster: cluster, Item: item}}
		if recorded, ok := ms.agent.recorded()[pcp.NewPMID(ms.agent.Agent.Domain, cluster, item)]; ok && ident.Within(recorded.Name, ms.prefix) {
			t.name, t.shape = recorded.Name, shape.Of(recorded.Desc)
		} else {
			desc, _ := rules.Metadata(sample) // The scrape reports a pattern that is too slow.
			if !desc.Explicit {
				desc = naming.Double(promname.Guess(sample, ms.likelyType(sample)))
			}
			t.shape = shape.Shape{Type: desc.Type, Sem: desc.Sem, Units: desc.Units, Instances: ms.numbers.HasPythonInstances(t.slot)}
		}
		if _, known := ms.agent.reg.LastDesc(t.name); !known {
			source := placeholder(t)
			if ms.agent.reg.Register(source) == nil { // The Python agent served no name that is refused.
				ms.agent.reg.Unregister(source)
			}
		}
	}
}

// likelyType returns the TYPE that a carried sample's family probably has, by the
// names of its other samples.
func (ms *metricSet) likelyType(sample string) string {
	end := max(strings.LastIndexByte(sample, '_'), 0)
	has := func(suffix string) bool { return ms.numbers.Carried(sample[:end] + suffix) }
	for _, family := range [...]struct{ typ, needs string }{{"histogram", "_bucket"}, {"summary", "_sum"}, {"counter", "_total"}} {
		if promname.HasSuffix(family.typ, sample[end:]) && has(family.needs) {
			return family.typ
		}
	}
	return ""
}

// placeholder returns a source that has the descriptor of t, and no values.
func placeholder(t target) pmda.Source {
	columns := []pmda.Column[*store.Sample]{column(t.shape.Type, t.shape.Type, pmda.Metric{
		Name: t.name, Sem: t.shape.Sem, Units: t.shape.Units, ID: pmda.FixedID(t.slot.Cluster, t.slot.Item),
	})}
	if !t.shape.Instances {
		return &pmda.Group[*store.Sample]{Columns: columns, Collect: func(context.Context) (*store.Sample, error) { return nil, pcp.ErrAgain }}
	}
	return &pmda.Table[*store.Sample]{
		InDom: &pmda.InDom{Name: t.name, Serial: pmda.FixedSerial(t.slot.Serial())}, Columns: columns,
		Collect: func(context.Context, *pmda.Rows[*store.Sample]) error { return pcp.ErrAgain },
	}
}
