package pmda

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pmdago/pmda/internal/collect/table"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// A Table is a [Source] with a row for each instance and a metric for each
// column. Its instances are whatever Collect adds, and may differ every time.
type Table[R any] struct {
	InDom *InDom

	// Collect adds the current rows. It is called once for each fetch of any of
	// the columns, and when a client lists the instances or their labels, except
	// for the first listing straight after that client's fetch. If it fails, no
	// values are served, and the instances stay as they were.
	Collect func(context.Context, *Rows[R]) error

	// Labels, if set, returns the labels of a row's instance. It is also called
	// when a row is first fetched, so that a client can still be told the labels of
	// a row that has gone by the time it asks.
	Labels func(R) pcp.Labels

	Columns []Column[R]

	sourceLock
}

func (t *Table[R]) declare(*Registry) (*registry.Source, error) {
	return t.declareUnder(t.callbackLock())
}

func (t *Table[R]) declareUnder(lock *guard.Lock) (*registry.Source, error) {
	if len(t.Columns) == 0 {
		return nil, fmt.Errorf("the Table of instance domain %q has no columns", cmp.Or(t.InDom, &InDom{}).Name)
	}
	columns, metrics, err := snapshotColumns(t.Columns)
	if err != nil {
		return nil, err
	}
	rows, collectRows := new(Rows[R]), t.Collect
	held := table.New(metrics[0].Name, readers(columns), t.Labels, &rows.rows,
		func(ctx context.Context) error { return collectRows(ctx, rows) })
	src, err := registry.NewSource(lock, held, metrics...)
	switch {
	case err != nil:
		return nil, err
	case t.InDom == nil:
		return nil, src.Invalid("its Table has no InDom")
	case t.Collect == nil:
		return nil, src.Invalid("its Table has no Collect function")
	}
	src.Rows, src.InDom = held, t.InDom.declare()
	return src, nil
}

// Rows receives the rows of a [Table]. It is valid only during the call of
// Collect, and is not safe for concurrent use.
//
// Each method reads the row before it returns, so the row may be reused, or be
// guarded by a lock that Collect holds. Adding rows in the same order every
// time is quickest. A name that is added twice keeps its first row, with a
// warning in the log.
type Rows[R any] struct{ rows table.Rows[R] }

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

// Fetching reports whether the rows are for a fetch, rather than for a list of
// instances or labels, for a collector that counts fetches or resets on them.
func (r *Rows[R]) Fetching() bool { return r.rows.Fetching() }

// Wants reports whether the row called name would be read. If not, Collect may
// save the work of filling it in, but should add it so that the instance stays.
func (r *Rows[R]) Wants(name string) bool { return r.rows.Wants(name) }
