package table

import (
	"fmt"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// Rows takes the rows of one collection. pmda.Rows describes its methods.
type Rows[R any] struct {
	cursor    *instcache.Cursor // nil between collections
	fetching  bool
	selection collect.Selection
	writer    collect.RowWriter[R]
	visit     func(id int32, row R) // if not nil, it sees each row that is read
	skipped   error                 // why the first row that was left out was

	batch        []string // the names of the last rows written, which have no ids yet
	unexpectedAt int      // the rows written, as of the last that came out of order

	nextLabels pcp.Labels            // from LabelNext, for the next row
	keepLabels func(id int32, row R) // the visit of a fetch whose rows have labels

	diverted func(fields.Origin, pcp.Labels, R) // see Divert
}

// Divert makes rows that belong to no table pass each row to f, with the labels from
// LabelNext.
func (r *Rows[R]) Divert(f func(fields.Origin, pcp.Labels, R)) { r.diverted = f }

// divert takes a row that is added while there is no cursor.
func (r *Rows[R]) divert(origin fields.Origin, row R) {
	if r.diverted != nil {
		r.diverted(origin, r.nextLabels, row)
		r.nextLabels = r.nextLabels[:0]
	}
}

// Add adds a row by name.
func (r *Rows[R]) Add(name string, row R) {
	if r.cursor == nil {
		r.divert(fields.Origin{Name: name}, row)
	} else if len(r.batch) > 0 {
		r.addToBatch(name, row)
	} else if id, ok := r.cursor.Next(name); ok {
		r.read(id, row)
	} else {
		r.addUnexpected(name, row)
	}
}

// AddID adds a row with an id of the author's choice.
func (r *Rows[R]) AddID(id int32, name string, row R) {
	if r.cursor == nil {
		r.divert(fields.Origin{Name: name, ID: id, HasID: true}, row)
		return
	}
	r.finishBatch()
	id, err := r.cursor.AddID(id, name)
	r.readOrSkip(id, err, name, row)
}

// AddKeyed adds a row whose id is a hash of key.
func (r *Rows[R]) AddKeyed(key, name string, row R) {
	if r.cursor == nil {
		r.divert(fields.Origin{Name: name, Key: key, Keyed: true}, row)
		return
	}
	r.finishBatch()
	id, err := r.cursor.AddKeyed(key, name)
	r.readOrSkip(id, err, name, row)
}

// LabelNext adds to the labels of the next row.
func (r *Rows[R]) LabelNext(labels pcp.Labels) {
	if r.fetching && len(labels) > 0 {
		r.finishBatch()
		r.visit = r.keepLabels
	}
	if r.visit != nil || r.diverted != nil {
		r.nextLabels = append(r.nextLabels, labels...)
	}
}

// Grow makes room for n more rows.
func (r *Rows[R]) Grow(n int) {
	if r.cursor == nil || n <= 0 {
		return
	}
	r.cursor.Reserve(n)
	if uniform, selected := r.selection.Uniform(); r.fetching && uniform && selected {
		r.writer.Reserve(r.writer.Len() + n)
	}
}

// Fetching reports whether the collection is for a fetch.
func (r *Rows[R]) Fetching() bool { return r.fetching }

// Wants reports whether the row called name would be read.
func (r *Rows[R]) Wants(name string) bool {
	if !r.fetching {
		return r.visit != nil || r.diverted != nil
	}
	if uniform, selected := r.selection.Uniform(); uniform {
		return selected
	}
	id, known := r.cursor.Peek(name)
	return !known || r.selection.Includes(id)
}

func (r *Rows[R]) readOrSkip(id int32, err error, name string, row R) {
	if err == nil {
		r.read(id, row)
		return
	}
	r.nextLabels = r.nextLabels[:0]
	r.skip(name, err)
}

func (r *Rows[R]) skip(name string, err error) {
	if r.skipped == nil {
		r.skipped = fmt.Errorf("instance %.200q: %w", name, err)
	}
}

func (r *Rows[R]) read(id int32, row R) {
	if r.fetching {
		if !r.selection.Includes(id) {
			r.nextLabels = r.nextLabels[:0]
			return
		}
		r.writer.Write(id, row)
	}
	if r.visit != nil {
		r.visit(id, row)
		r.nextLabels = r.nextLabels[:0]
	}
}
