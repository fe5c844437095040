package openmetrics

import (
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/pcp"
)

// A target is one PCP metric that serves samples of a store.Metric.
type target struct {
	name     string // in full
	slot     ids.Slot
	shape    shape.Shape
	numbered bool // instance names have their ids in front
	second   bool // it is a second name, and so has none of the Python agent's instances
	skipBare bool // the first name takes the sample without labels
}

// A placement says where the samples of a store.Metric are served.
type placement struct {
	key     string // of its first name, in the ledger
	targets []target
	change  *shape.Change // why it has a second name, or nil
}

// place applies the rule for metrics that change shape, and gives out the numbers
// that the result needs. With fallback, the metric gives way to a clash of names.
func (ms *metricSet) place(m *store.Metric, fallback bool) (placement, error) {
	key, record := ms.firstRecord(m)
	slot, err := ms.numbers.Slot(key)
	if err != nil {
		return placement{}, err
	}
	name := ms.prefix + "." + m.Name
	if fallback || record.Renamed {
		name = ms.prefix + "." + promname.Fallback(key)
	}
	offered := shape.Shape{Type: m.Desc.Type, Sem: m.Desc.Sem, Units: m.Desc.Units}
	old, known := ms.agent.reg.LastDesc(name)
	// A name that had another id was another sample's.
	known = known && (ids.Slot{Cluster: old.PMID.Cluster(), Item: old.PMID.Item()}) == slot && !m.Accepted
	switch {
	case known && record.State == ids.Unseen:
		// Its descriptor was a guess, and all that is certain is a lack of instances.
		old.Type, old.Sem, old.Units = offered.Type, offered.Sem, offered.Units
		known = old.InDom == pcp.NullInDom
	case known && m.Guessed && old.Type == offered.Type:
		offered.Sem, offered.Units = old.Sem, old.Units
	}
	offered.Instances = m.Kinds&store.Named != 0 || m.Kinds&store.Optional != 0 && !known

	plan := shape.Place(func(candidate string) (pcp.Desc, bool) {
		if candidate == name {
			return old, known
		}
		return ms.agent.reg.LastDesc(candidate)
	}, name, offered)
	p := placement{key: key, change: plan.Change}
	first := target{name: name, slot: slot, shape: plan.Shape}
	if plan.Change == nil {
		first.numbered = ms.record(key, record, m, plan.Shape)
		p.targets = []target{first}
		return p, nil
	}
	if record.State == "" || record.State == ids.Unseen {
		record.State = ids.Served
		ms.numbers.SetRecord(key, record)
	}
	if plan.Plain != nil && m.Kinds&store.Bare != 0 {
		first.shape = plan.Plain.Shape
		p.targets = []target{first}
	}
	second := target{name: plan.Name, shape: plan.Shape, second: true, skipBare: plan.Plain != nil}
	key = furtherKey(m, strings.TrimPrefix(plan.Name, ms.prefix+"."))
	if second.slot, err = ms.numbers.Slot(key); err != nil {
		return placement{}, err
	}
	second.numbered = ms.record(key, ms.numbers.Record(key), m, plan.Shape)
	p.targets = append(p.targets, second)
	return p, nil
}

// firstRecord returns the key and record of the name that m asks for. A PCP comment
// may give a sample another name than it had. That name gets numbers of its own.
func (ms *metricSet) firstRecord(m *store.Metric) (key string, record ids.Record) {
	name := m.Name
	if name == promname.Metric(m.Sample) {
		name = ""
	}
	key, record = m.Sample, ms.numbers.Record(m.Sample)
	if record.State != "" && record.State != ids.Unseen && record.Name != name {
		key = furtherKey(m, m.Name)
		record = ms.numbers.Record(key)
	}
	record.Name = name
	return key, record
}

// furtherKey returns the ledger's key for a name of m other than the first that it had.
func furtherKey(m *store.Metric, name string) string { return m.Sample + "\n" + name }

// record notes in the ledger that m is served, and returns whether its instances
// have their ids in front. Where the source names them, the first document decides for good.
func (ms *metricSet) record(key string, record ids.Record, m *store.Metric, s shape.Shape) (numbered bool) {
	switch {
	case !m.Desc.Explicit || !s.Instances:
		record.State = ids.Served
	case record.State == ids.Given, record.State == ids.Numbered:
	case m.Kinds&store.NotGiven != 0 || m.Python.Numbered:
		record.State = ids.Numbered
	default:
		record.State = ids.Given
	}
	ms.numbers.SetRecord(key, record)
	return record.State != ids.Given
}
