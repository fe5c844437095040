package engine

import (
	"context"
	"fmt"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/pcp"
)

var errMissing = fmt.Errorf("missing from a reading that partly failed: %w", pcp.ErrAgain)

// A sample is a row of a source.
type sample struct {
	text   packed.Text
	value  Value
	string string // the value, if it is one
	absent bool   // the series has no value now
}

// Packed implements packed.Row.
func (s sample) Packed() packed.Text { return s.text }

// each visits the samples of m. If it knows their number, it first passes that to expect.
func (s *Set) each(ctx context.Context, m *Metric, fetching bool, expect func(int), visit func(sample)) error {
	if m.Derived {
		r, err := m.histogram.read(ctx)
		if err == nil {
			textOf := func(i int) packed.Text { return r.groups[i].text }
			EachOfPart(r.View, m.part, fetching, textOf, func(text packed.Text, v Value, has bool) { visit(sample{text: text, value: v, absent: !has}) })
		}
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if m.missing {
		return errMissing
	}
	expect(m.rows.Len())
	for text, r := range m.rows.All() {
		switch {
		case r.value == 0:
		case m.Type == pcp.TypeString:
			visit(sample{text: text, string: m.texts[r.value.get()]})
		default:
			visit(sample{text: text, value: r.value.get()})
		}
	}
	return nil
}

// group returns a source without instances, for the series of m that has no labels.
func (s *Set) group(m *Metric, column pmda.Column[sample]) pmda.Source {
	return &pmda.Group[sample]{
		Columns: []pmda.Column[sample]{column},
		Collect: func(ctx context.Context) (sample, error) {
			plain := sample{absent: true}
			err := s.each(ctx, m, true, func(int) {}, func(one sample) {
				if one.text.Name() == "" {
					plain = one
				}
			})
			return plain, err
		},
	}
}

// table returns a source for the series of m, or for only those that have labels.
func (s *Set) table(m *Metric, column pmda.Column[sample], inDom *pmda.InDom, labelledOnly, keyed bool) pmda.Source {
	var labels pcp.Labels
	return &pmda.Table[sample]{
		InDom:   inDom,
		Columns: []pmda.Column[sample]{column},
		Labels: func(one sample) pcp.Labels {
			labels = one.text.AppendLabels(labels[:0])
			return labels
		},
		Collect: func(ctx context.Context, rows *pmda.Rows[sample]) error {
			return s.each(ctx, m, rows.Fetching(), rows.Grow, func(one sample) {
				switch name := one.text.Name(); {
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
func column(m pmda.Metric, from, to pcp.Type, optional bool) pmda.Column[sample] {
	switch to {
	case pcp.TypeInt32:
		return typedColumn(m, optional, func(s sample) int32 { return int32(s.value) })
	case pcp.TypeUint32:
		return typedColumn(m, optional, func(s sample) uint32 { return uint32(s.value) })
	case pcp.TypeInt64:
		return typedColumn(m, optional, func(s sample) int64 { return int64(s.value) })
	case pcp.TypeUint64:
		return typedColumn(m, optional, func(s sample) uint64 { return uint64(s.value) })
	case pcp.TypeFloat32:
		return typedColumn(m, optional, func(s sample) float32 { return float32(s.value.float(from)) })
	case pcp.TypeString:
		return typedColumn(m, optional, func(s sample) string { return s.string })
	default:
		return typedColumn(m, optional, func(s sample) float64 { return s.value.float(from) })
	}
}

// typedColumn tests for absent values only if there may be any, as the test slows a table down.
func typedColumn[T pcp.Native](m pmda.Metric, optional bool, get func(sample) T) pmda.Column[sample] {
	c := pmda.Col(m, get)
	if optional {
		c.When(func(s sample) bool { return !s.absent })
	}
	return c
}
