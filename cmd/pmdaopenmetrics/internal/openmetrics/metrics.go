package openmetrics

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/ids"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/internal/promname"
	"github.com/pmdago/pmda/pcp"
)

// A metricSet is the metrics that one source has in the registry. The source's lock guards it.
type metricSet struct {
	agent   *agent
	name    string
	prefix  string
	numbers *ids.Source

	reader     *reader // whose metrics these are
	registered map[*store.Metric]pmda.Source
	labelled   map[int]bool // clusters
}

func newMetricSet(a *agent, name string, numbers *ids.Source) *metricSet {
	return &metricSet{
		agent: a, name: name, prefix: a.Agent.Name + "." + name, numbers: numbers,
		registered: map[*store.Metric]pmda.Source{}, labelled: map[int]bool{},
	}
}

// update follows a successful scrape. Metrics made under earlier settings stay
// until then, so that editing a file while its server is down loses no names.
func (ms *metricSet) update(r *reader, report *store.Report) {
	if r != ms.reader {
		ms.withdraw()
		ms.reader = r
	}
	for _, m := range report.Gone {
		if source, ok := ms.registered[m]; ok {
			ms.agent.reg.Unregister(source)
			delete(ms.registered, m)
		}
	}
	if len(report.Added) == 0 {
		return
	}
	ms.agent.ledger.Flush()
	// Of two names that clash, the Python agent shows the shorter.
	slices.SortStableFunc(report.Added, func(a, b *store.Metric) int {
		return cmp.Or(strings.Count(a.Name, ".")-strings.Count(b.Name, "."), ms.rank(a)-ms.rank(b))
	})
	for _, m := range report.Added {
		if err := ms.add(m); err != nil {
			report.Warnings = append(report.Warnings, err)
		}
	}
}

// rank orders the metrics that want the same name.
func (ms *metricSet) rank(m *store.Metric) int {
	switch {
	case ms.numbers.Carried(m.Sample):
		return 0
	case m.Name == m.Sample:
		return 1
	}
	return 2
}

func (ms *metricSet) withdraw() {
	ms.agent.reg.Unregister(slices.Collect(maps.Values(ms.registered))...)
	clear(ms.registered)
	clear(ms.labelled)
}

func (ms *metricSet) add(m *store.Metric) error {
	if cluster := m.Slot.Cluster; !ms.labelled[cluster] {
		if err := ms.agent.reg.SetClusterLabels(cluster, ms.reader.clusterLabels()); err != nil {
			return err
		}
		ms.labelled[cluster] = true
	}
	if !ms.numbers.Renamed(m.Sample) {
		if err := ms.register(m, m.Name); !errors.Is(err, pmda.ErrConflict) {
			return err
		}
	}
	err := ms.register(m, promname.Fallback(m.Sample))
	if err == nil {
		ms.numbers.Rename(m.Sample)
	}
	return err
}

func (ms *metricSet) register(m *store.Metric, name string) error {
	source := ms.source(m, ms.prefix+"."+name)
	err := ms.agent.reg.Register(source)
	if err == nil {
		ms.registered[m], m.Seed = source, nil
	}
	return err
}

func (ms *metricSet) source(m *store.Metric, name string) pmda.Source {
	r := ms.reader
	columns := []pmda.Column[*store.Sample]{column(m.Desc.Type, pmda.Metric{
		Name: name, Help: m.Help, Sem: m.Desc.Sem, Units: m.Desc.Units, Labels: m.Labels,
		ID: pmda.FixedID(m.Slot.Cluster, m.Slot.Item),
	})}
	if m.Desc.Singular {
		var value store.Sample
		return &pmda.Group[*store.Sample]{Columns: columns, Collect: func(context.Context) (*store.Sample, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if len(m.Samples) == 0 {
				return nil, pcp.ErrAgain // its line is bad
			}
			value = *m.Samples[0] // the column reads it after the lock is released
			return &value, nil
		}}
	}
	return &pmda.Table[*store.Sample]{
		InDom: &pmda.InDom{
			Name: name, Labels: pcp.Labels{pcp.NewLabel("source", ms.name)}, Serial: pmda.FixedSerial(m.Slot.Serial()),
			Numbered: m.Numbered, Seed: m.Seed, Expire: time.Duration(ms.agent.expire),
		},
		Collect: func(_ context.Context, rows *pmda.Rows[*store.Sample]) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, sample := range m.Samples {
				rows.Add(sample.Instance, sample)
			}
			return nil
		},
		Labels:  r.store.Labels,
		Columns: columns,
	}
}

func column(typ pcp.Type, m pmda.Metric) pmda.Column[*store.Sample] {
	switch typ {
	case pcp.TypeInt32:
		return pmda.Col(m, (*store.Sample).Int32)
	case pcp.TypeUint32:
		return pmda.Col(m, (*store.Sample).Uint32)
	case pcp.TypeInt64:
		return pmda.Col(m, (*store.Sample).Int64)
	case pcp.TypeUint64:
		return pmda.Col(m, (*store.Sample).Uint64)
	case pcp.TypeFloat32:
		return pmda.Col(m, (*store.Sample).Float32)
	case pcp.TypeString:
		return pmda.Col(m, (*store.Sample).Text)
	}
	return pmda.Col(m, (*store.Sample).Float64)
}
