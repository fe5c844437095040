package collect

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A Column reads one metric's value from a row.
type Column[R any] struct {
	Number func(R) uint64 // returns a number's bits; nil for other types
	Bytes  func(R) string // returns a view of a string or an aggregate
	When   func(R) bool   // reports whether a row has a value; nil if all do
}

// A RowWriter appends the wanted columns of each row to their vectors.
//
// The usual kind of column, a number in every row, is read into a small block
// that stays in the processor's cache, and encoded a column at a time when that
// is full. Writing each value to its own vector at once is much slower.
type RowWriter[R any] struct {
	numbers   []func(R) uint64
	block     []uint64 // row after row of numbers
	instances []int32
	begun     int // rows, including any that a panic cut short
	others    []otherOutput[R]
	vectors   []*pdu.Vector // one for each of numbers
}

const blockSize = 2048

// An otherOutput is a column that is not a number in every row.
type otherOutput[R any] struct {
	*Column[R]
	job    *Job
	output *Output
}

// Begin starts on the outputs of j, whose Column fields index columns.
func (w *RowWriter[R]) Begin(columns []Column[R], j *Job) {
	w.instances, w.begun = j.instances[:0], 0
	for i := range j.Outputs {
		out := &j.Outputs[i]
		switch c := &columns[out.Column]; {
		case j.restricted && out.Vector.Code < 0: // The client may not have it. Testing restricted first saves reading every vector.
		case c.Number != nil && c.When == nil:
			w.numbers, w.vectors = append(w.numbers, c.Number), append(w.vectors, out.Vector)
		default:
			out.instances = out.instances[:0]
			w.others = append(w.others, otherOutput[R]{c, j, out})
		}
	}
}

// Write reads one row.
func (w *RowWriter[R]) Write(instance int32, row R) {
	numbers := w.numbers
	if cap(w.block)-len(w.block) < len(numbers) {
		w.makeRoom()
	}
	w.begun++
	start := len(w.block)
	w.block = w.block[:start+len(numbers)]
	cells := w.block[start:][:len(numbers)]
	for i, number := range numbers {
		cells[i] = number(row)
	}
	for _, o := range w.others {
		o.write(instance, row)
	}
	w.instances = append(w.instances, instance)
}

// makeRoom lets the block grow to its full size, and from then on empties it.
func (w *RowWriter[R]) makeRoom() {
	if cap(w.block) >= blockSize {
		w.flush()
	}
	w.block = slices.Grow(w.block, len(w.numbers))
}

func (w *RowWriter[R]) flush() {
	if len(w.block) == 0 {
		return
	}
	rows := len(w.block) / len(w.vectors)
	for i, v := range w.vectors {
		v.AddNumbers(w.block[i:], len(w.vectors), rows)
	}
	w.block = w.block[:0]
}

func (o otherOutput[R]) write(instance int32, row R) {
	if o.When != nil {
		if !o.When(row) {
			return
		}
		o.output.instances = append(o.output.instances, instance)
	}
	if o.Number != nil {
		o.output.Vector.AddNumber(o.Number(row))
	} else if err := o.output.Vector.AddBytes(o.Bytes(row)); err != nil {
		o.job.Fail(o.output, fmt.Errorf("instance %d: %w", instance, err))
	}
}

// End gives each vector its instances, and lets go of the job's memory.
func (w *RowWriter[R]) End(j *Job) {
	w.flush()
	if w.begun != len(w.instances) {
		// Even if Collect has recovered, the columns no longer line up.
		for i := range j.Outputs {
			j.Fail(&j.Outputs[i], errors.New("a column panicked"))
		}
	}
	j.instances = w.instances
	shared := slices.Clip(w.instances)
	for _, v := range w.vectors {
		v.Instances = shared
	}
	for _, o := range w.others {
		if o.output.Vector.Instances = shared; o.When != nil {
			o.output.Vector.Instances = slices.Clip(o.output.instances)
		}
	}
	clear(w.vectors)
	clear(w.others)
	w.instances, w.numbers, w.vectors, w.others = nil, w.numbers[:0], w.vectors[:0], w.others[:0]
}
