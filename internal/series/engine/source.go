package engine

import (
	"context"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/pcp"
)

// group returns a source without instances, for the series of m that has no labels.
func (s *Set) group(m *Metric, column pmda.Column[Sample]) pmda.Source {
	return &pmda.Group[Sample]{
		Columns: []pmda.Column[Sample]{column},
		Collect: func(ctx context.Context) (Sample, error) {
			r, plain := s.Read(client.From(ctx), true), Sample{Absent: true}
			defer r.Done()
			err := r.Each(m, func(one Sample) {
				if one.Packed().Name() == "" {
					plain = one
				}
			})
			return plain, err
		},
	}
}

// table returns a source for the series of m, or for only those that have labels.
func (s *Set) table(m *Metric, column pmda.Column[Sample], inDom *pmda.InDom, labelledOnly, keyed bool) pmda.Source {
	var labels pcp.Labels
	return &pmda.Table[Sample]{
		InDom:   inDom,
		Columns: []pmda.Column[Sample]{column},
		Labels: func(one Sample) pcp.Labels {
			labels = one.Packed().AppendLabels(labels[:0])
			return labels
		},
		Collect: func(ctx context.Context, rows *pmda.Rows[Sample]) error {
			r := s.Read(client.From(ctx), rows.Fetching())
			defer r.Done()
			rows.Grow(m.rows.Len())
			return r.Each(m, func(one Sample) {
				switch name := one.Packed().Name(); {
				case name == "" && labelledOnly:
				case keyed:
					rows.AddKeyed("", name, one) // A hashed id needs no saved state.
				default:
					rows.Add(name, one)
				}
			})
		},
	}
}

// column serves values of the type from as the type to, which holds them all.
func column(m pmda.Metric, from, to pcp.Type, optional bool) pmda.Column[Sample] {
	switch to {
	case pcp.TypeInt32:
		return typedColumn(m, optional, func(s Sample) int32 { return int32(s.Value) })
	case pcp.TypeUint32:
		return typedColumn(m, optional, func(s Sample) uint32 { return uint32(s.Value) })
	case pcp.TypeInt64:
		return typedColumn(m, optional, func(s Sample) int64 { return int64(s.Value) })
	case pcp.TypeUint64:
		return typedColumn(m, optional, func(s Sample) uint64 { return uint64(s.Value) })
	case pcp.TypeFloat32:
		return typedColumn(m, optional, func(s Sample) float32 { return float32(s.Value.float(from)) })
	case pcp.TypeString:
		return typedColumn(m, optional, func(s Sample) string { return s.String })
	default:
		return typedColumn(m, optional, func(s Sample) float64 { return s.Value.float(from) })
	}
}

// typedColumn tests for absent values only if there may be any, as the test slows a table down.
func typedColumn[T pcp.Native](m pmda.Metric, optional bool, get func(Sample) T) pmda.Column[Sample] {
	c := pmda.Col(m, get)
	if optional {
		c.When(func(s Sample) bool { return !s.Absent })
	}
	return c
}
