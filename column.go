package pmda

import (
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/internal/native"
	"github.com/pmdago/pmda/internal/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Column is a metric whose values are read from rows of type R. [Col] makes one.
type Column[R any] interface {
	snapshot() (column[R], error)
}

// column is a Column with its value type erased.
type column[R any] struct {
	number func(R) uint64 // a number's bits; nil for other types
	bytes  func(R) string // a view of a string or an aggregate
	value  func(R) pcp.Value
	when   func(R) bool
	metric metric
}

// A TypedColumn is the [Column] that [Col] returns. Its methods add to the
// declaration and return the same column; call them before registering it.
type TypedColumn[R any, T pcp.Native] struct {
	column column[R]
}

// Col declares a metric whose value get reads from a row. The result of get is
// the metric's type. It is called only when a client asks for this metric.
//
// PCP's strings end at a NUL, so one within a value is sent as U+FFFD. A value
// of 16 MiB or more fails the metric.
func Col[R any, T pcp.Native](m Metric, get func(R) T) *TypedColumn[R, T] {
	c := column[R]{metric: newMetric[T](m)}
	if get == nil {
		return &TypedColumn[R, T]{c} // refused when it is registered
	}
	c.value = func(row R) pcp.Value { return pcp.ValueOf(get(row)) }
	switch direct, isUint64 := any(get).(func(R) uint64); {
	case isUint64:
		c.number = direct
	case c.metric.typ == pcp.TypeString || c.metric.typ == pcp.TypeAggregate:
		c.bytes = func(row R) string { return native.View(get(row)) }
	default:
		c.number = func(row R) uint64 { return native.Bits(get(row)) }
	}
	return &TypedColumn[R, T]{c}
}

// When limits the metric to the rows for which has returns true.
func (c *TypedColumn[R, T]) When(has func(R) bool) *TypedColumn[R, T] {
	c.column.when = has
	return c
}

// OnStore lets clients set the metric, as with pmstore, by calling set with an
// existing instance, named as it was added, and its new value. In a [Group] the
// instance has the id [pcp.NoInstance] and no name.
//
// Every value of a request is checked before any is set: its type and instance,
// [Metric.Allow], and [TypedColumn.CheckStore]. If set itself fails, the values
// before it stay set. An error with no code of its own is [pcp.ErrBadStore].
func (c *TypedColumn[R, T]) OnStore(set func(ctx context.Context, instance pcp.Instance, value T) error) *TypedColumn[R, T] {
	if c.column.metric.store.apply = nil; set != nil {
		c.column.metric.store.apply = typedStore(set)
	}
	return c
}

// CheckStore has check approve each value before [TypedColumn.OnStore] sees any.
// An error refuses the whole request.
func (c *TypedColumn[R, T]) CheckStore(check func(ctx context.Context, instance pcp.Instance, value T) error) *TypedColumn[R, T] {
	c.column.metric.store.check, c.column.metric.store.authorChecks = typedStore(check), check != nil
	return c
}

func (c *TypedColumn[R, T]) snapshot() (column[R], error) {
	if c == nil {
		return column[R]{}, errors.New("a column is nil")
	}
	if c.column.value == nil {
		return column[R]{}, c.column.metric.blame(errors.New("it has no function to read its value"))
	}
	return c.column, nil
}

func snapshotColumns[R any](declared []Column[R]) ([]column[R], []metric, error) {
	columns, metrics := make([]column[R], len(declared)), make([]metric, len(declared))
	for i, c := range declared {
		if c == nil {
			return nil, nil, errors.New("a column is nil")
		}
		var err error
		if columns[i], err = c.snapshot(); err != nil {
			return nil, nil, err
		}
		metrics[i] = columns[i].metric
	}
	return columns, metrics, nil
}

// A rowWriter appends the wanted columns of each row to their vectors.
type rowWriter[R any] struct {
	instances []int32
	begun     int // rows, including any that a panic cut short
	room      int // how many rows fit without growing any vector in wide
	wide      []wideOutput[R]
	other     []otherOutput[R]
}

// wideOutput is the usual kind of column, a 64-bit number in every row, which
// gets a loop of its own.
type wideOutput[R any] struct {
	number func(R) uint64
	vector *pdu.Vector
}

type otherOutput[R any] struct {
	*column[R]
	job  *job
	want *want
}

func (w *rowWriter[R]) begin(columns []column[R], j *job) {
	w.instances, w.begun, w.room = j.instances[:0], 0, 0
	for i := range j.wants {
		want := &j.wants[i]
		switch c := &columns[want.column]; {
		case want.vector.Code < 0:
		case want.vector.Holds64() && c.when == nil:
			w.wide = append(w.wide, wideOutput[R]{c.number, want.vector})
		default:
			want.instances = want.instances[:0]
			w.other = append(w.other, otherOutput[R]{c, j, want})
		}
	}
}

func (w *rowWriter[R]) write(instance int32, row R) {
	if w.begun == w.room {
		w.grow()
	}
	w.begun++
	for _, out := range w.wide {
		out.vector.Add64(out.number(row))
	}
	for _, out := range w.other {
		out.write(instance, row)
	}
	w.instances = append(w.instances, instance)
}

func (w *rowWriter[R]) grow() {
	more := pdu.MaxResult
	for _, out := range w.wide {
		more = min(more, out.vector.Reserve(pdu.Size64)/pdu.Size64)
	}
	w.room = w.begun + more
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
	if w.begun != len(w.instances) {
		// Even if Collect has recovered, the columns no longer line up.
		for i := range j.wants {
			j.fail(&j.wants[i], errors.New("a column panicked"))
		}
	}
	j.instances = w.instances
	shared := w.instances[:len(w.instances):len(w.instances)]
	for _, out := range w.wide {
		out.vector.Instances = shared
	}
	for _, out := range w.other {
		if out.want.vector.Instances = shared; out.when != nil {
			own := out.want.instances
			out.want.vector.Instances = own[:len(own):len(own)]
		}
	}
	clear(w.wide)
	clear(w.other)
	w.instances, w.wide, w.other = nil, w.wide[:0], w.other[:0]
}
