package openmetrics

import (
	"cmp"
	"context"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/store"
	"github.com/pmdago/pmda/pcp"
)

// source returns what serves the samples of m that belong to t.
func (ms *metricSet) source(m *store.Metric, t target) pmda.Source {
	r := ms.reader
	help := cmp.Or(m.Help, " ") // This is an empty text, as the Python agent has, and not an error.
	columns := []pmda.Column[*store.Sample]{column(m.Desc.Type, t.shape.Type, pmda.Metric{
		Name: t.name, Help: help, Sem: t.shape.Sem, Units: t.shape.Units, Labels: m.Labels,
		ID: pmda.FixedID(t.slot.Cluster, t.slot.Item),
	})}
	if !t.shape.Instances {
		var value store.Sample // The column reads this copy after the lock is released.
		return &pmda.Group[*store.Sample]{Columns: columns, Collect: func(context.Context) (*store.Sample, error) {
			return &value, r.withStore(func() error {
				bare := m.Bare()
				if bare == nil {
					return pcp.ErrAgain // Its line is bad.
				}
				value = *bare
				return nil
			})
		}}
	}
	inDom := &pmda.InDom{
		Name: t.name, Labels: pcp.Labels{pcp.NewLabel("source", ms.name)}, Serial: pmda.FixedSerial(t.slot.Serial()),
		Numbered: t.numbered, Verbatim: true, Expire: time.Duration(ms.agent.expire),
	}
	if !t.second {
		for id, name := range m.Python.Names {
			inDom.Seed = append(inDom.Seed, pcp.Instance{ID: int32(id), Name: name})
		}
	}
	return &pmda.Table[*store.Sample]{
		InDom: inDom, Labels: r.store.Labels, Columns: columns,
		Collect: func(_ context.Context, rows *pmda.Rows[*store.Sample]) error {
			return r.withStore(func() error {
				for _, sample := range m.Samples {
					if !t.skipBare || sample.Instance != "" {
						rows.Add(sample.Instance, sample)
					}
				}
				return nil
			})
		},
	}
}

// column serves samples of the type held as the type served, which may be wider.
func column(held, served pcp.Type, m pmda.Metric) pmda.Column[*store.Sample] {
	switch {
	case served == pcp.TypeInt32:
		return pmda.Col(m, (*store.Sample).Int32)
	case served == pcp.TypeUint32:
		return pmda.Col(m, (*store.Sample).Uint32)
	case served == pcp.TypeInt64:
		return pmda.Col(m, (*store.Sample).Int64)
	case served == pcp.TypeUint64:
		return pmda.Col(m, (*store.Sample).Uint64)
	case served == pcp.TypeFloat32:
		return pmda.Col(m, (*store.Sample).Float32)
	case served == pcp.TypeString:
		return pmda.Col(m, (*store.Sample).Text)
	case held == pcp.TypeInt32, held == pcp.TypeUint32:
		return pmda.Col(m, func(s *store.Sample) float64 { return float64(s.Int64()) })
	}
	return pmda.Col(m, (*store.Sample).Float64)
}
