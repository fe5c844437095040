package pmda

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/collect/table"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Table is a [Source] with a row for each instance and a metric for each
// column. Its instances are whatever Collect adds, and may differ every time.
type Table[R any] struct {
	// Prefix, if set, serves the fields of R as metrics below that name, beside any
	// Columns. The package's section on struct tags has the rules.
	Prefix string

	// InDom is required without a Prefix. With one, the default has that name.
	InDom *InDom

	// Collect adds the current rows. It is called once for each fetch of any of
	// the columns, and when a client lists the instances or their labels, except
	// for the first listing straight after that client's fetch. If it fails, no
	// values are served, and the instances stay as they were.
	//
	// If the fields of R hold tables or histograms, it is also called for each of
	// those that a request needs. [OncePerFetch] shares a costly reading among the calls.
	Collect func(context.Context, *Rows[R]) error

	// Labels, if set, returns the labels of a row's instance. It is also called
	// when a row is first fetched, so that a client can still be told the labels of
	// a row that has gone by the time it asks.
	Labels func(R) pcp.Labels

	Columns []Column[R]

	sourceLock

	// A KeyedMap sets these.
	keyLabels fields.Labels // the labels, given by LabelNext, that a row's name is made of
	invalid   error
	counting  pdu.Counting
}

func (t *Table[R]) declare(d declaration) error {
	if t.invalid != nil {
		return t.invalid
	}
	if t.InDom == nil && t.Prefix != "" {
		t = new(*t)
		t.InDom = &InDom{Name: t.Prefix}
	}
	layout, err := layoutOf[R](t.Prefix)
	if err != nil {
		return badLayout(t.Prefix, err)
	}
	// Rows that no field names give their names to their tables' rows as a label.
	outer, nameLabel := t.keyLabels, ""
	if len(layout.Tables) > 0 && layout.Labels.Naming() == nil && outer == nil {
		if nameLabel = fields.LastPart(t.InDom.Name); !ident.Valid(nameLabel) {
			return fmt.Errorf("instance domain %q: its rows hold tables, so its name must end in a label's name", t.InDom.Name)
		}
		outer = fields.Labels{{Name: nameLabel}}
	}
	if err := layout.CheckLabels(outer); err != nil {
		return badLayout(t.Prefix, err)
	}
	switch err := t.declareParts(d, layout, t.eachRow(layout, nameLabel)); {
	case err != nil:
		return err
	case len(d.Sources) == 0:
		return fmt.Errorf("the Table of instance domain %q has no columns", cmp.Or(t.InDom, &InDom{}).Name)
	case t.InDom == nil:
		return d.Sources[0].Invalid("its Table has no InDom")
	case t.Collect == nil:
		return d.Sources[0].Invalid("its Table has no Collect function")
	}
	return nil
}

// declareParts declares the table's own columns, if it has any, and then its children.
// They all run under one lock, as each may call the author's Collect function.
func (t *Table[R]) declareParts(d declaration, layout *fields.Layout, each eachRow) error {
	readers, metrics, err := allColumns(layout, t.Columns)
	if err != nil {
		return err
	}
	if len(metrics) > 0 {
		rows, collectRows := &Rows[R]{naming: layout.Labels}, t.Collect
		held := table.New(metrics[0].Name, readers, t.allLabels(layout), &rows.rows,
			func(ctx context.Context) error { return rows.collect(ctx, collectRows) })
		src, err := d.Add(held, metrics...)
		if err != nil {
			return err
		}
		src.Rows, src.InDom, src.Counting = held, cmp.Or(t.InDom, &InDom{}).declare(), t.counting
	}
	return declareChildren(d, layout, t.InDom, each)
}

// Rows receives the rows of a [Table]. It is valid only during the call of
// Collect, and is not safe for concurrent use.
//
// Each method reads the row before it returns, so the row may be reused, or be
// guarded by a lock that Collect holds. Adding rows in the same order every
// time is quickest. A name that is added twice keeps its first row, with a
// warning in the log.
type Rows[R any] struct {
	rows    table.Rows[R]
	naming  fields.Labels
	unnamed bool // Append was called, but no field names the rows
}

func (r *Rows[R]) collect(ctx context.Context, addRows func(context.Context, *Rows[R]) error) error {
	r.unnamed = false
	err := addRows(ctx, r)
	if r.unnamed {
		return fmt.Errorf(`Rows.Append needs a Prefix, and a field of %v with the tag pcp:",instance"`, reflect.TypeFor[R]())
	}
	return err
}

// Append adds rows that are named by their fields with the option "instance", which
// [pcp.InstanceName] joins. If R has no such field, the collection fails.
func (r *Rows[R]) Append(rows ...R) {
	if r.naming.Naming() == nil {
		r.unnamed = true
		return
	}
	r.Grow(len(rows))
	indirect := fields.Indirect[R]()
	for i := range rows {
		if addr := fields.Addr(&rows[i], indirect); addr != nil {
			r.rows.Add(r.naming.Name(addr), rows[i])
		}
	}
}

// Add adds the row of the instance called name.
func (r *Rows[R]) Add(name string, row R) { r.rows.Add(name, row) }

// AddID is like Add for an instance that has a number of its own, such as a
// process. The id must not be negative, and is not saved.
func (r *Rows[R]) AddID(id int32, name string, row R) { r.rows.AddID(id, name, row) }

// AddKeyed is like Add, but a new name's id is a hash of key, or of name if key
// is empty, and so is likely to be the same on every host. The ids are those of
// the C library's pmdaCacheStoreKey.
func (r *Rows[R]) AddKeyed(key, name string, row R) { r.rows.AddKeyed(key, name, row) }

// LabelNext gives labels to the next row that is added, and returns r:
//
//	rows.LabelNext(pcp.NewLabel("server", server)).Add(name, row)
//
// It suits labels that cannot be read from the row. They join those from
// [Table.Labels], and replace any of the same name.
func (r *Rows[R]) LabelNext(labels ...pcp.Label) *Rows[R] {
	r.rows.LabelNext(labels)
	return r
}

// Grow says that about n more rows will be added. It is never needed, but lowers the
// peak memory of a table with many thousands.
func (r *Rows[R]) Grow(n int) { r.rows.Grow(n) }

// Fetching reports whether the rows are for a fetch, rather than for a list of
// instances or labels, for a collector that counts fetches or resets on them.
func (r *Rows[R]) Fetching() bool { return r.rows.Fetching() }

// Wants reports whether the row called name would be read. If not, Collect may
// save the work of filling it in, but should add it so that the instance stays.
func (r *Rows[R]) Wants(name string) bool { return r.rows.Wants(name) }
