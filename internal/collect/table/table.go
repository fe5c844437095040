// Package table is the inside of pmda.Table. It runs the author's Collect function,
// gives each row its instance id, and reads from the row what the request needs.
package table

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Table implements collect.Collector and registry.Rows. Apart from Open and
// Close, its methods are called only under the table's guard.
type Table[R any] struct {
	name    string
	columns []collect.Column[R]
	labels  func(R) pcp.Labels // may be nil
	rows    *Rows[R]
	addRows func(context.Context) error

	// If R is a packed.Row, then packed points to row. Converting each row would allocate.
	packed packed.Row
	row    R

	domain  atomic.Pointer[domain] // nil unless the table is open
	fetched fetched.Table
}

// Generic code is compiled in the author's package, which can inline only what the
// packages in between have inlined. So this one compiles a Table of its own.
var _ collect.Collector = (*Table[int])(nil)

// A domain is what an open table has of its instance domain.
type domain struct {
	cursor  *instcache.Cursor
	active  func() *instcache.Listing
	history *fetched.History
	log     *ratelog.Log
}

// New returns a table whose addRows function adds to rows.
func New[R any](name string, columns []collect.Column[R], labels func(R) pcp.Labels, rows *Rows[R], addRows func(context.Context) error) *Table[R] {
	t := &Table[R]{name: name, columns: columns, labels: labels, rows: rows, addRows: addRows}
	t.packed, _ = any(&t.row).(packed.Row)
	rows.keepLabels = func(id int32, row R) {
		if !t.fetched.Next(id) && (t.packed != nil || !t.fetched.Reuse(id)) { // A packed row has its labels at hand.
			t.fetched.Add(id, t.packLabels(row))
		}
	}
	return t
}

// rowLabels returns the labels of the row that is being added. They are valid
// until the next one is.
func (t *Table[R]) rowLabels(row R) pcp.Labels {
	given := t.rows.nextLabels
	if t.labels == nil {
		return given
	}
	if len(given) == 0 {
		return t.labels(row)
	}
	return fields.Fill(given, t.labels(row))
}

// packLabels keeps a panic from failing a fetch. A request for labels will report it.
func (t *Table[R]) packLabels(row R) packed.Text {
	defer func() { _ = recover() }()
	if t.packed != nil {
		t.row = row
		return t.packed.Packed()
	}
	return packed.Pack("", t.rowLabels(row))
}

// Open implements registry.Rows.
func (t *Table[R]) Open(cache *instcache.Cache, history *fetched.History, log *ratelog.Log) {
	cursor := cache.Cursor()
	cursor.SharesNames = t.packed != nil
	t.domain.Store(&domain{cursor, cache.List, history, log})
}

// Close implements registry.Rows.
func (t *Table[R]) Close() {
	if d := t.domain.Swap(nil); d != nil {
		d.history.Preserve(nil, d.active)
		d.cursor.Close()
		d.history.Changed()
		t.fetched.Close()
	}
}

// JustFetched implements registry.Rows.
func (t *Table[R]) JustFetched(c *client.Client) bool {
	d := t.domain.Load()
	return d != nil && d.history.JustFetched(c, &t.fetched)
}

// KeepRows implements collect.RowKeeper.
func (t *Table[R]) KeepRows() (given func(*client.Client)) {
	if d := t.domain.Load(); d != nil {
		return d.history.Keep(&t.fetched, d.active)
	}
	return nil
}

// Collect implements collect.Collector.
func (t *Table[R]) Collect(ctx context.Context, j *collect.Job) error {
	d, c := t.domain.Load(), client.From(ctx)
	if d == nil {
		return nil // It was unregistered after the fetch was planned, and has no values.
	}
	t.rows.fetching, t.rows.selection = true, j.Selection
	if t.labels != nil {
		t.rows.visit = t.rows.keepLabels
	}
	t.fetched.BeginFetch()
	t.rows.writer.Begin(t.columns, j)
	defer t.rows.writer.End()
	d.history.Preserve(c, d.active)
	err := t.run(ctx, d)
	if err == nil {
		d.history.Fetched(c, &t.fetched)
	}
	return err
}

// List implements registry.Rows.
func (t *Table[R]) List(ctx context.Context) error { return t.visit(ctx, nil) }

// Labels implements registry.Rows.
func (t *Table[R]) Labels(ctx context.Context, add func(id int32, labels pcp.Labels)) error {
	t.fetched.ForgetLabels()
	return t.visit(ctx, func(id int32, row R) { add(id, t.rowLabels(row)) })
}

// visit collects the rows for a request other than a fetch, and passes each to f
// unless that is nil.
func (t *Table[R]) visit(ctx context.Context, f func(id int32, row R)) error {
	d := t.domain.Load()
	if d == nil {
		return nil // It was unregistered during the request, and has no rows.
	}
	t.rows.visit = f
	d.history.Preserve(nil, d.active)
	return t.run(ctx, d)
}

// run calls the author's function, for whatever t.rows has been set up to do.
func (t *Table[R]) run(ctx context.Context, d *domain) error {
	rows, complete := t.rows, false
	defer func() {
		rows.finishBatch()
		if rows.skipped != nil {
			d.log.Warn("row left out", slog.String("collector", t.name), rows.skipped)
		}
		rows.cursor, rows.fetching, rows.selection, rows.visit, rows.skipped = nil, false, collect.Selection{}, nil, nil
		rows.nextLabels = rows.nextLabels[:0]
		if changed := d.cursor.End(complete); changed {
			d.history.Changed()
		}
	}()
	d.cursor.Begin()
	rows.cursor = d.cursor
	err := t.addRows(ctx)
	complete = err == nil
	return err
}
