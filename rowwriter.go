package pmda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A rowWriter appends the wanted columns of each row to their vectors.
//
// The usual kind of column, a number in every row, is read into a small block
// that stays in the processor's cache, and encoded a column at a time when that
// is full. Writing each value to its own vector at once is much slower.
type rowWriter[R any] struct {
	numbers   []func(R) uint64
	block     []uint64 // row after row of numbers
	instances []int32
	begun     int // rows, including any that a panic cut short
	others    []otherOutput[R]
	vectors   []*pdu.Vector // one for each of numbers
}

const blockSize = 2048

type otherOutput[R any] struct {
	*column[R]
	job  *job
	want *want
}

func (w *rowWriter[R]) begin(columns []column[R], j *job) {
	w.instances, w.begun = j.instances[:0], 0
	for i := range j.wants {
		want := &j.wants[i]
		switch c := &columns[want.column]; {
		case j.restricted && want.vector.Code < 0: // refused; testing restricted first saves reading every vector
		case c.number != nil && c.when == nil:
			w.numbers, w.vectors = append(w.numbers, c.number), append(w.vectors, want.vector)
		default:
			want.instances = want.instances[:0]
			w.others = append(w.others, otherOutput[R]{c, j, want})
		}
	}
}

func (w *rowWriter[R]) write(instance int32, row R) {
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
	for _, out := range w.others {
		out.write(instance, row)
	}
	w.instances = append(w.instances, instance)
}

// makeRoom lets the block grow to its full size, and from then on empties it.
func (w *rowWriter[R]) makeRoom() {
	if cap(w.block) >= blockSize {
		w.flush()
	}
	w.block = slices.Grow(w.block, len(w.numbers))
}

func (w *rowWriter[R]) flush() {
	if len(w.block) == 0 {
		return
	}
	rows := len(w.block) / len(w.vectors)
	for i, v := range w.vectors {
		v.AddNumbers(w.block[i:], len(w.vectors), rows)
	}
	w.block = w.block[:0]
}

func (out otherOutput[R]) write(instance int32, row R) {
	if out.when != nil {
		if !out.when(row) {
			return
		}
		out.want.instances = append(out.want.instances, instance)
	}
	if out.number != nil {
		out.want.vector.AddNumber(out.number(row))
	} else if err := out.want.vector.AddBytes(out.bytes(row)); err != nil {
		out.job.fail(out.want, fmt.Errorf("instance %d: %w", instance, err))
	}
}

// end gives each vector its instances, and lets go of the job's memory.
func (w *rowWriter[R]) end(j *job) {
	w.flush()
	if w.begun != len(w.instances) {
		// Even if Collect has recovered, the columns no longer line up.
		for i := range j.wants {
			j.fail(&j.wants[i], errors.New("a column panicked"))
		}
	}
	j.instances = w.instances
	shared := slices.Clip(w.instances)
	for _, v := range w.vectors {
		v.Instances = shared
	}
	for _, out := range w.others {
		if out.want.vector.Instances = shared; out.when != nil {
			out.want.vector.Instances = slices.Clip(out.want.instances)
		}
	}
	clear(w.vectors)
	clear(w.others)
	w.instances, w.numbers, w.vectors, w.others = nil, w.numbers[:0], w.vectors[:0], w.others[:0]
}
