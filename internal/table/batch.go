package table

import "github.com/pmdago/pmda/internal/state/instcache"

// Finding the id of a row that comes out of order takes several reads of memory,
// each of which waits for the one before. Those of different rows can overlap. So
// when rows keep coming out of order, their values are written at once, and their
// ids are found a batch at a time.

// A nameBatch holds the names of the last rows that were written, which have no ids yet.
type nameBatch struct {
	text []byte // copies of the names, as the author's may not outlast Add
	ends []int  // of each name in text
}

// addUnexpected adds a row that is not known to be the one that came next last time.
func (r *Rows[R]) addUnexpected(name string, row R) {
	uniform, selected := r.selection.Uniform()
	if r.fetching && uniform && selected && r.visit == nil && r.writer.CanRenumber() {
		inRun := r.unexpectedAt == r.writer.Len()
		if r.unexpectedAt = r.writer.Len() + 1; inRun {
			r.addToBatch(name, row)
			return
		}
	}
	id, err := r.cursor.Add(name)
	r.readOrSkip(id, err, name, row)
}

func (r *Rows[R]) addToBatch(name string, row R) {
	r.writer.Write(0, row)
	b := &r.batch
	b.text = append(b.text, name...)
	if b.ends = append(b.ends, len(b.text)); len(b.ends) == instcache.BatchSize {
		r.finishBatch()
	}
}

// finishBatch gives the rows of the batch their ids. It must come before any other
// use of the cursor.
func (r *Rows[R]) finishBatch() {
	b := &r.batch
	if len(b.ends) == 0 {
		return
	}
	var names [instcache.BatchSize]string
	var ids [instcache.BatchSize]int32
	text, start, n := string(b.text), 0, len(b.ends)
	for i, end := range b.ends {
		names[i], start = text[start:end], end
	}
	b.text, b.ends = b.text[:0], b.ends[:0]
	r.cursor.AddBatch(names[:n], ids[:n], r.skip)
	r.writer.Renumber(ids[:n])
}
