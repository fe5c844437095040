package pmda

import (
	"context"
	"fmt"
	"reflect"
	"strconv"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// This file turns what struct tags declare into columns and sources.

// layoutOf returns what the fields of R declare below prefix, which is nothing if that is empty.
func layoutOf[R any](prefix string) (*fields.Layout, error) {
	if prefix == "" {
		return new(fields.Layout), nil
	}
	return fields.Parse(reflect.TypeFor[R](), prefix, reflect.TypeFor[Histogram]())
}

// badLayout returns the error for a fault in the fields below prefix.
func badLayout(prefix string, err error) error {
	return fmt.Errorf("the metrics below %q: %w", prefix, err)
}

func fieldMetric(f fields.Metric) Metric {
	return Metric{Name: f.Name, Help: f.Help, Sem: f.Sem, Units: f.Units, ID: ID{f.Cluster, f.Item, f.Pinned}}
}

// allColumns returns the columns of a layout's fields, and then the declared ones.
func allColumns[R any](layout *fields.Layout, declared []Column[R]) (readers []collect.Column[R], metrics []registry.Metric, err error) {
	count := len(layout.Metrics) + len(declared)
	readers, metrics = make([]collect.Column[R], 0, count), make([]registry.Metric, 0, count)
	for _, f := range layout.Metrics {
		readers, metrics = append(readers, collect.Column[R]{Field: f.Value}), append(metrics, fieldMetric(f).declare(f.Value.Type))
	}
	columns, more, err := snapshotColumns(declared)
	for i := range columns {
		readers = append(readers, columns[i].Column)
	}
	return readers, append(metrics, more...), err
}

// An eachRow function visits the current rows of a source.
type eachRow func(ctx context.Context, visit func(fields.Row)) error

// allLabels returns a function for the labels of a row, from its fields and from
// Labels, or nil if there are none. The result is valid until the next call.
func (t *Table[R]) allLabels(layout *fields.Layout) func(R) pcp.Labels {
	if len(layout.Labels) == 0 {
		return t.Labels
	}
	var labels pcp.Labels
	more, indirect := t.Labels, fields.Indirect[R]()
	return func(row R) pcp.Labels {
		labels = layout.Labels.Append(labels[:0], fields.Addr(&row, indirect))
		if more != nil {
			labels = fields.Set(labels, more(row)...)
		}
		return labels
	}
}

// eachRow returns a function that calls Collect for the sake of the table's children.
func (t *Table[R]) eachRow(layout *fields.Layout, nameLabel string) eachRow {
	collectRows, own, indirect := t.Collect, t.allLabels(layout), fields.Indirect[R]()
	numbered := t.InDom != nil && t.InDom.Numbered
	return func(ctx context.Context, visit func(fields.Row)) error {
		var labels pcp.Labels
		rows := &Rows[R]{naming: layout.Labels}
		rows.rows.Divert(func(origin fields.Origin, given pcp.Labels, row R) {
			name := origin.Name
			if labels = labels[:0]; nameLabel != "" {
				labels = append(labels, pcp.NewLabel(nameLabel, name))
			}
			if own != nil {
				labels = fields.Set(labels, own(row)...)
			}
			if labels = fields.Set(labels, given...); numbered && origin.HasID {
				name = pcp.InstanceName(strconv.Itoa(int(origin.ID)), name) // Such names may repeat.
			}
			visit(fields.Row{Addr: fields.Addr(&row, indirect), Name: name, Labels: labels, Origin: origin})
		})
		return rows.collect(ctx, collectRows)
	}
}

// declareChildren declares the histograms and tables that the rows of a source hold.
// InDom is that source's, and nil for a Group.
func declareChildren(d declaration, layout *fields.Layout, inDom *InDom, each eachRow) error {
	for _, field := range layout.Histograms {
		if err := fieldHistograms(field, inDom, each).declare(d); err != nil {
			return err
		}
	}
	for _, child := range layout.Tables {
		childInDom := &InDom{Name: child.Name, Help: child.Help}
		if inDom != nil {
			childInDom.Expire = inDom.Expire
		}
		eachChild := func(ctx context.Context, visit func(fields.Row)) error {
			return each(ctx, func(parent fields.Row) { child.Each(parent, visit) })
		}
		table := &Table[*byte]{InDom: childInDom, Collect: func(ctx context.Context, rows *Rows[*byte]) error {
			return eachChild(ctx, func(row fields.Row) { rows.LabelNext(row.Labels...).Add(row.Name, (*byte)(row.Addr)) })
		}}
		unlabelled := *child.Layout
		unlabelled.Labels = nil // Each has read them.
		if err := table.declareParts(d, &unlabelled, eachChild); err != nil {
			return err
		}
	}
	return nil
}

func fieldHistograms(field fields.Metric, inDom *InDom, each eachRow) Source {
	return &histogramSource{metric: fieldMetric(field), single: inDom == nil, inDom: inDom, list: func(ctx context.Context) ([]namedHistogram, error) {
		var list []namedHistogram
		err := each(ctx, func(row fields.Row) {
			if h := (*Histogram)(field.Value.Find(row.Addr)); h != nil {
				list = append(list, namedHistogram{row.Name, append(pcp.Labels(nil), row.Labels...), row.Origin, h})
			}
		})
		return list, err
	}}
}
