package collect

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/pmdago/pmda/internal/collect/fields"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A Column reads one metric's value from a row: from a field, or else with functions.
type Column[R any] struct {
	Field  *fields.Value
	Number func(R) uint64 // returns a number's bits; nil for other types
	Bytes  func(R) string // returns a view of a string or an aggregate
	When   func(R) bool   // reports whether a row has a value; nil if all do
}

// A RowWriter appends the wanted columns of each row to their vectors.
//
// The usual kind of column, a number in every row, is read into a small block
// that stays in the processor's cache, and encoded a column at a time when that
// is full. Writing each value to its own vector at once is up to a quarter slower.
type RowWriter[R any] struct {
	// These are the columns of the block, in its order.
	words   []uintptr // the offsets of fields with 8 bytes
	numbers []func(R) uint64
	narrow  []narrowField
	vectors []*pdu.Vector // one for each of the above

	block     []uint64 // row after row of numbers
	instances []int32
	begun     int // rows, including any that a panic cut short
	texts     []textField
	others    []otherOutput[R]
	indirect  bool // rows are pointers, and some column is a field
	job       *Job
}

const blockSize = 2048

// A narrowField is a number of up to 4 bytes.
type narrowField struct {
	offset uintptr
	*fields.Value
}

// A textField is a string, or bytes, in every row.
type textField struct {
	offset uintptr
	*Output
}

// An otherOutput is a column that is not in the block.
type otherOutput[R any] struct {
	Column[R]
	*Output
	optional bool
}

// Begin starts on the outputs of j, whose Column fields index columns.
func (w *RowWriter[R]) Begin(columns []Column[R], j *Job) {
	w.job, w.instances, w.begun, w.indirect = j, j.instances[:0], 0, false
	for i := range j.Outputs {
		out := &j.Outputs[i]
		c := &columns[out.Column]
		var offset, size uintptr
		optional := c.When != nil
		if c.Field != nil {
			offset, size = c.Field.Fixed()
			optional, w.indirect = c.Field.Optional(), fields.Indirect[R]()
		}
		switch {
		case j.refused(out):
		case size == 8:
			w.vectors, w.words = slices.Insert(w.vectors, len(w.words), out.Vector), append(w.words, offset)
		case size > 0:
			w.vectors, w.narrow = append(w.vectors, out.Vector), append(w.narrow, narrowField{offset, c.Field})
		case c.Field != nil && !optional && !c.Field.IsNumber():
			w.texts = append(w.texts, textField{offset, out})
		case c.Number != nil && !optional:
			w.vectors = slices.Insert(w.vectors, len(w.words)+len(w.numbers), out.Vector)
			w.numbers = append(w.numbers, c.Number)
		default:
			out.instances = out.instances[:0]
			w.others = append(w.others, otherOutput[R]{*c, out, optional})
		}
	}
}

// Write reads one row.
func (w *RowWriter[R]) Write(instance int32, row R) {
	width := len(w.vectors)
	if cap(w.block)-len(w.block) < width {
		w.MakeRoom(1)
	}
	w.begun++
	addr := fields.Addr(&row, w.indirect)
	if addr == nil {
		return // End will fail the columns.
	}
	start := len(w.block)
	w.block = w.block[:start+width]
	cells := w.block[start:]
	for i, offset := range w.words {
		cells[i] = atomic.LoadUint64((*uint64)(unsafe.Add(addr, offset)))
	}
	cells = cells[len(w.words):][:len(w.numbers)]
	for i, number := range w.numbers {
		cells[i] = number(row)
	}
	if len(w.narrow)|len(w.texts)|len(w.others) != 0 {
		w.writeRest(instance, row, addr)
	}
	w.instances = append(w.instances, instance)
}

func (w *RowWriter[R]) writeRest(instance int32, row R, addr unsafe.Pointer) {
	cells := w.block[len(w.block)-len(w.narrow):]
	for i, f := range w.narrow {
		cells[i] = f.Narrow(unsafe.Add(addr, f.offset))
	}
	for _, f := range w.texts {
		if err := f.Vector.AddBytes(fields.Text(unsafe.Add(addr, f.offset))); err != nil {
			w.fail(f.Output, instance, err)
		}
	}
	for i := range w.others {
		var err error
		o := &w.others[i]
		switch f := o.Field; {
		case f != nil:
			at := f.Find(addr)
			switch {
			case f.Lacking(at):
				continue
			case f.IsNumber():
				o.Vector.AddNumber(f.Bits(at))
			default:
				err = o.Vector.AddBytes(fields.Text(at))
			}
		case o.When != nil && !o.When(row):
			continue
		case o.Number != nil:
			o.Vector.AddNumber(o.Number(row))
		default:
			err = o.Vector.AddBytes(o.Bytes(row))
		}
		if err != nil {
			w.fail(o.Output, instance, err)
		}
		if o.optional {
			o.instances = append(o.instances, instance)
		}
	}
}

func (w *RowWriter[R]) fail(out *Output, instance int32, err error) {
	w.job.Fail(out, fmt.Errorf("instance %d: %w", instance, err))
}

// MakeRoom lets the block take so many more rows. It grows to its full size, and
// from then on is emptied.
func (w *RowWriter[R]) MakeRoom(rows int) {
	cells := rows * len(w.vectors)
	if cap(w.block) >= blockSize && cap(w.block)-len(w.block) < cells {
		w.flush()
	}
	w.block = slices.Grow(w.block, cells)
}

func (w *RowWriter[R]) flush() {
	if len(w.block) == 0 {
		return
	}
	for i, v := range w.vectors {
		v.AddNumbers(w.block[i:], len(w.vectors), len(w.block)/len(w.vectors))
	}
	w.block = w.block[:0]
}

// Reserve makes room for so many rows in all.
func (w *RowWriter[R]) Reserve(rows int) {
	w.instances = slices.Grow(w.instances, rows-len(w.instances))
	for _, v := range w.vectors {
		v.Reserve(rows)
	}
}

// Len returns the number of rows written.
func (w *RowWriter[R]) Len() int { return len(w.instances) }

// CanRenumber reports whether Renumber may be called.
func (w *RowWriter[R]) CanRenumber() bool { return len(w.texts)+len(w.others) == 0 }

// Renumber gives the last rows their instances, and takes out each that has a negative
// one. MakeRoom must have been called for them all.
func (w *RowWriter[R]) Renumber(instances []int32) {
	if w.begun != len(w.instances) {
		return // End will fail the columns.
	}
	width := len(w.vectors)
	cells := w.block[len(w.block)-len(instances)*width:]
	w.instances = w.instances[:len(w.instances)-len(instances)]
	kept := 0
	for i, instance := range instances {
		if instance < 0 {
			continue
		}
		if kept != i {
			copy(cells[kept*width:], cells[i*width:][:width])
		}
		w.instances = append(w.instances, instance)
		kept++
	}
	w.block, w.begun = w.block[:len(w.block)-len(cells)+kept*width], len(w.instances)
}

// End gives each vector its instances, and lets go of the job's memory.
func (w *RowWriter[R]) End() {
	j := w.job
	w.flush()
	if w.begun != len(w.instances) {
		// Even if Collect has recovered, the columns no longer line up.
		for i := range j.Outputs {
			j.Fail(&j.Outputs[i], errors.New("a column panicked, or a row is nil"))
		}
	}
	j.instances = w.instances
	shared := slices.Clip(w.instances)
	for _, v := range w.vectors {
		v.Instances = shared
	}
	for _, f := range w.texts {
		f.Vector.Instances = shared
	}
	for _, o := range w.others {
		if o.Vector.Instances = shared; o.optional {
			o.Vector.Instances = slices.Clip(o.instances)
		}
	}
	clear(w.vectors)
	clear(w.texts)
	clear(w.others)
	w.job, w.instances, w.texts = nil, nil, w.texts[:0]
	w.words, w.narrow, w.numbers, w.vectors, w.others = w.words[:0], w.narrow[:0], w.numbers[:0], w.vectors[:0], w.others[:0]
}

// WriteSingle replaces the values of each output of j with the one that it has in row.
func WriteSingle[R any](columns []Column[R], j *Job, row R) {
	addr := fields.Addr(&row, fields.Indirect[R]())
	for i := range j.Outputs {
		out := &j.Outputs[i]
		switch c := &columns[out.Column]; {
		case j.refused(out):
		case c.Field != nil:
			writeField(c.Field, addr, j, out)
		case c.When != nil && !c.When(row):
			out.Vector.Empty()
		case c.Number != nil:
			out.Vector.SetSingle(SingleInstance, c.Number(row))
		default:
			j.SetBytes(out, c.Bytes(row))
		}
	}
}

func writeField(f *fields.Value, row unsafe.Pointer, j *Job, out *Output) {
	switch at := f.Find(row); {
	case f.Lacking(at):
		out.Vector.Empty()
	case f.IsNumber():
		out.Vector.SetSingle(SingleInstance, f.Bits(at))
	default:
		j.SetBytes(out, fields.Text(at))
	}
}
