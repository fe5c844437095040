package bridge

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// An entry is one metric from reading to reading. The mirror's lock guards all
// but current, which is the only field that the registry's callbacks read.
type entry struct {
	id       identity
	declared Metric // without samples
	shape    shape
	moved    bool        // to its spare name, where it stays for as long as it exists
	source   pmda.Source // nil while it is not registered

	reading uint64 // the last that had it
	seen    time.Time
	current atomic.Pointer[Metric] // nil if the last reading lacked it
}

func (e *entry) declare(m *Metric) {
	e.declared, e.shape = *m, m.shape()
	e.declared.samples = nil
}

// describes reports whether m is as it was declared.
func (e *entry) describes(m *Metric) bool {
	d := &e.declared
	return d.typ == m.typ && d.Sem == m.Sem && d.Units == m.Units && d.Singular == m.Singular &&
		d.Family == m.Family && d.step == m.step && d.Help == m.Help && slices.Equal(d.Labels, m.Labels)
}

func (e *entry) name() string {
	if e.moved {
		return e.id.spareName()
	}
	return e.id.usualName()
}

func (e *entry) metric(prefix string) pmda.Metric {
	d, name := &e.declared, e.name()
	m := pmda.Metric{Name: prefix + "." + name, Help: d.Help, Sem: d.Sem, Units: d.Units, Labels: d.Labels}
	if name != e.id.name {
		m.Labels = append(slices.Clip(m.Labels), pcp.NewLabel("original_name", e.id.name).Optional())
	}
	return m
}

func (e *entry) group(m pmda.Metric) pmda.Source {
	return &pmda.Group[sample]{
		Columns: columns(m, e.shape.typ),
		Collect: func(context.Context) (sample, error) {
			if current := e.current.Load(); current != nil {
				for s := range current.samples {
					return s, nil
				}
			}
			return sample{}, errMissing
		},
	}
}

func (e *entry) table(m pmda.Metric, inDom *pmda.InDom) pmda.Source {
	return &pmda.Table[sample]{
		InDom:   inDom,
		Columns: columns(m, e.shape.typ),
		Labels:  func(s sample) pcp.Labels { return Labels(s.labels) },
		Collect: func(_ context.Context, rows *pmda.Rows[sample]) error {
			current := e.current.Load()
			if current == nil {
				return errMissing
			}
			var name []byte
			for s := range current.samples {
				name = appendInstance(name[:0], s.labels)
				rows.AddKeyed("", string(name), s) // a hashed id needs no saved state
			}
			return nil
		},
	}
}

func columns(m pmda.Metric, typ pcp.Type) []pmda.Column[sample] {
	switch typ {
	case pcp.TypeInt64:
		return []pmda.Column[sample]{pmda.Col(m, valueAs[int64])}
	case pcp.TypeUint64:
		return []pmda.Column[sample]{pmda.Col(m, valueAs[uint64])}
	default:
		return []pmda.Column[sample]{pmda.Col(m, valueAs[float64])}
	}
}

func valueAs[N Number](s sample) N {
	v, _ := pcp.As[N](s.value)
	return v
}
