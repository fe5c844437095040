package pmda

import (
	"context"
	"errors"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/protocol/native"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
)

// A Column is a metric whose values are read from rows of type R. [Col] and
// [OptionalCol] make one.
type Column[R any] interface {
	snapshot() (column[R], error)
}

// column is a Column with its value type erased.
type column[R any] struct {
	collect.Column[R]
	value  func(R) (pcp.Value, bool) // unlike the readers above, safe for concurrent use
	metric registry.Metric
}

// A TypedColumn is the [Column] that [Col] returns. Its methods add to the
// declaration and return the same column; call them before registering it.
type TypedColumn[R any, T pcp.Native] struct {
	metric   registry.Metric
	get      func(R) T         // set by Col
	optional func(R) (T, bool) // set by OptionalCol
	has      func(R) bool
}

// Col declares a metric whose value get reads from a row. The result of get is
// the metric's type. It is called only when a client asks for this metric.
//
// PCP's strings end at a NUL, so one within a value is sent as U+FFFD. A value
// of 16 MiB or more fails the metric.
func Col[R any, T pcp.Native](m Metric, get func(R) T) *TypedColumn[R, T] {
	return &TypedColumn[R, T]{metric: declareMetric[T](m), get: get}
}

// OptionalCol is like [Col] for a value that some rows lack, as when it must be
// parsed or looked up. A row for which get returns false has no value. It calls
// get once for each row.
func OptionalCol[R any, T pcp.Native](m Metric, get func(R) (T, bool)) *TypedColumn[R, T] {
	return &TypedColumn[R, T]{metric: declareMetric[T](m), optional: get}
}

// When limits the metric to the rows for which has returns true.
func (c *TypedColumn[R, T]) When(has func(R) bool) *TypedColumn[R, T] {
	c.has = has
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
	if c.metric.Store.Apply = nil; set != nil {
		c.metric.Store.Apply = typedStore(set)
	}
	return c
}

// CheckStore has check approve each value before [TypedColumn.OnStore] sees any.
// An error refuses the whole request.
func (c *TypedColumn[R, T]) CheckStore(check func(ctx context.Context, instance pcp.Instance, value T) error) *TypedColumn[R, T] {
	c.metric.Store.Check, c.metric.Store.AuthorChecks = typedStore(check), check != nil
	return c
}

func (c *TypedColumn[R, T]) snapshot() (column[R], error) { //nolint:unused // it implements Column, which the linter misses for generic types
	if c == nil {
		return column[R]{}, errors.New("a column is nil")
	}
	get, optional, has := c.get, c.optional, c.has
	if get == nil && optional == nil {
		return column[R]{}, c.metric.Wrap(errors.New("it has no function to read its value"))
	}
	read := func(row R) (v T, ok bool) {
		switch {
		case has != nil && !has(row):
			return v, false
		case optional != nil:
			return optional(row)
		}
		return get(row), true
	}
	col := column[R]{Column: collect.Column[R]{When: has}, metric: c.metric, value: func(row R) (pcp.Value, bool) {
		v, ok := read(row)
		return pcp.ValueOf(v), ok
	}}
	if optional != nil {
		// A fetch reads a row's value straight after When has accepted the row. Each
		// source takes its own snapshot and runs one callback at a time, so no lock is needed.
		var latest T
		col.When = func(row R) (ok bool) {
			latest, ok = read(row)
			return ok
		}
		get = func(R) T { return latest }
	}
	switch direct := any(get).(type) {
	case func(R) uint64:
		col.Number = direct
	case func(R) string:
		col.Bytes = direct
	default:
		if c.metric.Type == pcp.TypeString || c.metric.Type == pcp.TypeAggregate {
			col.Bytes = func(row R) string { return native.View(get(row)) }
		} else {
			col.Number = func(row R) uint64 { return native.Bits(get(row)) }
		}
	}
	return col, nil
}

func snapshotColumns[R any](declared []Column[R]) ([]column[R], []registry.Metric, error) {
	columns, metrics := make([]column[R], len(declared)), make([]registry.Metric, len(declared))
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
