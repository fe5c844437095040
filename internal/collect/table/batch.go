package table

import "github.com/pmdago/pmda/internal/state/instcache"

// Finding the id of a row that comes out of order takes several reads of memory,
// each of which waits for the one before. Those of different rows can overlap. So
// when rows keep coming out of order, their values are written at once, and their
// ids are found a batch at a time.

// addUnexpected adds a row that is not known to be the one that came next last time.
func (r *Rows[R]) addUnexpected(name string, row R) {
	uniform, selected := r.selection.Uniform()
	if r.fetching && uniform && selected && r.visit == nil && r.writer.CanRenumber() {
		inRun := r.unexpectedAt == r.writer.Len()
		if r.unexpectedAt = r.writer.Len() + 1; inRun {
			r.writer.MakeRoom(instcache.BatchSize)
			r.addToBatch(name, row)
			return
		}
	}
	id, err := r.cursor.Add(name)
	r.readOrSkip(id, err, name, row)
}

func (r *Rows[R]) addToBatch(name string, row R) {
	r.writer.Write(0, row)
	if r.batch = append(r.batch, name); len(r.batch) == instcache.BatchSize {
		r.finishBatch()
	}
}

// finishBatch gives the rows of the batch their ids. It must come before any other
// use of the cursor.
func (r *Rows[R]) finishBatch() {
	if len(r.batch) == 0 {
		return
	}
	var ids [instcache.BatchSize]int32
	r.cursor.AddBatch(r.batch, ids[:], r.skip)
	r.writer.Renumber(ids[:len(r.batch)])
	clear(r.batch)
	r.batch = r.batch[:0]
}
