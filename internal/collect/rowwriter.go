package collect

import (
	"errors"
	"fmt"
	"math"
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
// The usual kind of column has a 64-bit number in every row. Those vectors are all
// given room at once, so that writing a value is no more than storing it.
type RowWriter[R any] struct {
	numbers   []numberOutput[R]
	others    []otherOutput[R]
	job       *Job
	instances []int32
	room      int // the rows that the vectors of numbers can hold
	begun     int // rows, including any that a panic cut short
}

type numberOutput[R any] struct {
	read   func(R) uint64
	slots  pdu.Slots
	vector *pdu.Vector
}

// An otherOutput is a column that is not a 64-bit number in every row.
type otherOutput[R any] struct {
	Column[R]
	*Output
}

// Begin starts on the outputs of j, whose Column fields index columns.
func (w *RowWriter[R]) Begin(columns []Column[R], j *Job) {
	w.job, w.instances, w.room, w.begun = j, j.instances[:0], 0, 0
	for i := range j.Outputs {
		out := &j.Outputs[i]
		switch c := &columns[out.Column]; {
		case j.refused(out):
		case c.When == nil && out.Vector.HoldsWideNumbers():
			w.numbers = append(w.numbers, numberOutput[R]{read: c.Number, vector: out.Vector})
		default:
			out.instances = out.instances[:0]
			w.others = append(w.others, otherOutput[R]{*c, out})
		}
	}
}

// Write reads one row.
func (w *RowWriter[R]) Write(instance int32, row R) {
	n := len(w.instances)
	if n == w.room {
		w.makeRoom()
	}
	w.begun++
	numbers := w.numbers
	for i := range numbers {
		o := &numbers[i]
		o.slots.Set(n, o.read(row))
	}
	if len(w.others) > 0 {
		w.writeOthers(instance, row)
	}
	w.instances = append(w.instances, instance)
}

func (w *RowWriter[R]) writeOthers(instance int32, row R) {
	for i := range w.others {
		o := &w.others[i]
		if o.When != nil {
			if !o.When(row) {
				continue
			}
			o.instances = append(o.instances, instance)
		}
		if o.Number != nil {
			o.Vector.AddNumber(o.Number(row))
		} else if err := o.Vector.AddBytes(o.Bytes(row)); err != nil {
			w.job.Fail(o.Output, fmt.Errorf("instance %d: %w", instance, err))
		}
	}
}

func (w *RowWriter[R]) makeRoom() {
	w.room = math.MaxInt
	for i := range w.numbers {
		o := &w.numbers[i]
		o.slots = o.vector.Slots(len(w.instances))
		w.room = min(w.room, o.slots.Len())
	}
}

// Len returns the number of rows written.
func (w *RowWriter[R]) Len() int { return len(w.instances) }

// CanRenumber reports whether Renumber may be called.
func (w *RowWriter[R]) CanRenumber() bool { return len(w.others) == 0 }

// Renumber gives the last rows their instances, and takes out each that has a negative one.
func (w *RowWriter[R]) Renumber(instances []int32) {
	first := len(w.instances) - len(instances)
	w.instances = w.instances[:first]
	for i, instance := range instances {
		if instance < 0 {
			w.begun--
			continue
		}
		if to := len(w.instances); to != first+i {
			for k := range w.numbers {
				w.numbers[k].slots.Move(to, first+i)
			}
		}
		w.instances = append(w.instances, instance)
	}
}

// End gives each vector its instances, and lets go of the job's memory.
func (w *RowWriter[R]) End() {
	j := w.job
	if w.begun != len(w.instances) {
		// Even if Collect has recovered, the columns no longer line up.
		for i := range j.Outputs {
			j.Fail(&j.Outputs[i], errors.New("a column panicked"))
		}
	}
	j.instances = w.instances
	shared := slices.Clip(w.instances)
	for _, o := range w.numbers {
		o.vector.Truncate(len(shared))
		o.vector.Instances = shared
	}
	for _, o := range w.others {
		if o.Vector.Instances = shared; o.When != nil {
			o.Vector.Instances = slices.Clip(o.instances)
		}
	}
	clear(w.numbers)
	clear(w.others)
	w.job, w.instances, w.numbers, w.others = nil, nil, w.numbers[:0], w.others[:0]
}

// WriteSingle replaces the values of each output of j with the one that it has in row.
func WriteSingle[R any](columns []Column[R], j *Job, row R) {
	for i := range j.Outputs {
		out := &j.Outputs[i]
		switch c := &columns[out.Column]; {
		case j.refused(out):
		case c.When != nil && !c.When(row):
			out.Vector.Empty()
		case c.Number != nil:
			out.Vector.SetSingle(SingleInstance, c.Number(row))
		default:
			j.SetBytes(out, c.Bytes(row))
		}
	}
}
