package pmda

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/internal/state/instcache"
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

	// Labels, if set, returns the labels of a row's instance.
	Labels func(R) pcp.Labels

	Columns []Column[R]

	_ struct{}
}

// Rows receives the rows of a [Table]. It is valid only during the call of
// Collect, and is not safe for concurrent use.
//
// Each method reads the row before it returns, so the row may be reused, or be
// guarded by a lock that Collect holds. Adding rows in the same order every
// time is quickest. A name that is added twice keeps its first row, with a
// warning in the log.
type Rows[R any] struct {
	cursor    *instcache.Cursor
	fetching  bool
	selection selection
	writer    rowWriter[R]
	visit     func(id int32, row R) // for requests other than a fetch
	skipped   error
}

// Add adds the row of the instance called name.
func (r *Rows[R]) Add(name string, row R) {
	if r.cursor == nil {
		return
	}
	if id, ok := r.cursor.Next(name); ok {
		r.put(id, row)
		return
	}
	id, err := r.cursor.Add(name)
	r.admit(id, err, name, row)
}

// AddID is like Add for an instance that has a number of its own, such as a
// process. The id must not be negative, and is not saved.
func (r *Rows[R]) AddID(id int32, name string, row R) {
	if r.cursor != nil {
		id, err := r.cursor.AddID(id, name)
		r.admit(id, err, name, row)
	}
}

// AddKeyed is like Add, but a new name's id is a hash of key, or of name if key
// is empty, and so is likely to be the same on every host. The ids are those of
// the C library's pmdaCacheStoreKey.
func (r *Rows[R]) AddKeyed(key, name string, row R) {
	if r.cursor != nil {
		id, err := r.cursor.AddKeyed(key, name)
		r.admit(id, err, name, row)
	}
}

// Fetching reports whether the rows are for a fetch, rather than for a list of
// instances or labels, for a collector that counts fetches or resets on them.
func (r *Rows[R]) Fetching() bool { return r.fetching }

// Wants reports whether the row called name would be read. If not, Collect may
// save the work of filling it in, but should add it so that the instance stays.
func (r *Rows[R]) Wants(name string) bool {
	if !r.fetching {
		return r.visit != nil
	}
	if r.selection.except == nil {
		return !r.selection.exclude
	}
	id, known := r.cursor.Peek(name)
	return !known || r.selection.includes(id)
}

func (r *Rows[R]) admit(id int32, err error, name string, row R) {
	if err == nil {
		r.put(id, row)
	} else if r.skipped == nil {
		r.skipped = fmt.Errorf("instance %.200q: %w", name, err)
	}
}

func (r *Rows[R]) put(id int32, row R) {
	switch {
	case !r.fetching:
		if r.visit != nil {
			r.visit(id, row)
		}
	case r.selection.includes(id):
		r.writer.write(id, row)
	}
}

// table is a Table as the registry holds it.
type table[R any] struct {
	name    string
	add     func(context.Context, *Rows[R]) error
	label   func(R) pcp.Labels
	columns []column[R]
	cursor  atomic.Pointer[instcache.Cursor]
	log     *ratelog.Log
	rows    Rows[R]

	fetchedBy *Client // and not listed since
	fetchedAt time.Time
}

func (t *Table[R]) declare() (*source, error) {
	if len(t.Columns) == 0 {
		return nil, fmt.Errorf("the Table of instance domain %q has no columns", cmp.Or(t.InDom, &InDom{}).Name)
	}
	columns, metrics, err := snapshotColumns(t.Columns)
	if err != nil {
		return nil, err
	}
	held := &table[R]{add: t.Collect, label: t.Labels, columns: columns}
	src, err := newSource(held, metrics...)
	switch {
	case err != nil:
		return nil, err
	case t.InDom == nil:
		return nil, src.refuse("its Table has no InDom")
	case t.Collect == nil:
		return nil, src.refuse("its Table has no Collect function")
	}
	held.name, src.rows, src.declared = src.guard.Name, held, t.InDom
	return src, nil
}

func (t *table[R]) open(cache *instcache.Cache, log *ratelog.Log) {
	t.log = log
	t.cursor.Store(cache.Cursor())
}

func (t *table[R]) close() {
	if cursor := t.cursor.Swap(nil); cursor != nil {
		cursor.Close()
	}
}

func (t *table[R]) collect(ctx context.Context, j *job) error {
	t.rows.fetching, t.rows.selection = true, j.selection
	t.rows.writer.begin(t.columns, j)
	defer t.rows.writer.end(j)
	err := t.run(ctx)
	if err == nil {
		t.fetchedBy, t.fetchedAt = ClientFrom(ctx), time.Now()
	}
	return err
}

// list collects the rows again, unless asFetched is set and the client has just
// fetched them. Then it is asking for the names that go with its values, and
// short-lived instances would be missing from a second collection.
func (t *table[R]) list(ctx context.Context, asFetched bool) error {
	if asFetched && t.fetchedBy != nil && t.fetchedBy == ClientFrom(ctx) && time.Since(t.fetchedAt) < recent {
		t.fetchedBy = nil
		return nil
	}
	return t.run(ctx)
}

func (t *table[R]) labels(ctx context.Context) ([]pcp.LabelSet, error) {
	var sets []pcp.LabelSet
	var copies pcp.Labels // the author may reuse a slice, and one array is cheaper than many
	t.rows.visit = func(id int32, row R) {
		start := len(copies)
		if t.label != nil {
			copies = append(copies, t.label(row)...)
		}
		sets = append(sets, pcp.LabelSet{Instance: id, Labels: copies[start:len(copies):len(copies)]})
		if len(copies) > 1024 {
			copies = make(pcp.Labels, 0, 1024+256)
		}
	}
	err := t.run(ctx)
	return sets, err
}

// run calls Collect for whatever t.rows has been set up to do.
func (t *table[R]) run(ctx context.Context) error {
	rows := &t.rows
	t.fetchedBy = nil
	defer func() {
		rows.cursor, rows.fetching, rows.selection, rows.visit, rows.skipped = nil, false, selection{}, nil, nil
	}()
	cursor := t.cursor.Load()
	if cursor == nil {
		return pcp.ErrPMID // unregistered since the request was planned
	}
	complete := false
	cursor.Begin()
	defer func() { cursor.End(complete) }()
	rows.cursor = cursor
	err := t.add(ctx, rows)
	if rows.skipped != nil {
		t.log.Warn("row left out", slog.String("collector", t.name), rows.skipped)
	}
	complete = err == nil
	return err
}
