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
	column   column[R]
	optional func(R) (T, bool) // set by OptionalCol
}

// Col declares a metric whose value get reads from a row. The result of get is
// the metric's type. It is called only when a client asks for this metric.
//
// PCP's strings end at a NUL, so one within a value is sent as U+FFFD. A value
// of 16 MiB or more fails the metric.
func Col[R any, T pcp.Native](m Metric, get func(R) T) *TypedColumn[R, T] {
	c := column[R]{metric: declareMetric[T](m)}
	if get == nil {
		return &TypedColumn[R, T]{column: c} // Register will refuse it.
	}
	c.value = func(row R) (pcp.Value, bool) { return pcp.ValueOf(get(row)), true }
	switch direct := any(get).(type) {
	case func(R) uint64:
		c.Number = direct
	case func(R) string:
		c.Bytes = direct
	default:
		if c.holdsBytes() {
			c.Bytes = func(row R) string { return native.View(get(row)) }
		} else {
			c.Number = func(row R) uint64 { return native.Bits(get(row)) }
		}
	}
	return &TypedColumn[R, T]{column: c}
}

// OptionalCol is like [Col] for a value that some rows lack, as when it must be
// parsed or looked up. A row for which get returns false has no value. It calls
// get once for each row.
func OptionalCol[R any, T pcp.Native](m Metric, get func(R) (T, bool)) *TypedColumn[R, T] {
	c := &TypedColumn[R, T]{column: column[R]{metric: declareMetric[T](m)}, optional: get}
	if get != nil {
		c.column.value = func(row R) (pcp.Value, bool) {
			v, ok := get(row)
			return pcp.ValueOf(v), ok
		}
	}
	return c
}

// When limits the metric to the rows for which has returns true.
func (c *TypedColumn[R, T]) When(has func(R) bool) *TypedColumn[R, T] {
	c.column.When = has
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
	if c.column.metric.Store.Apply = nil; set != nil {
		c.column.metric.Store.Apply = typedStore(set)
	}
	return c
}

// CheckStore has check approve each value before [TypedColumn.OnStore] sees any.
// An error refuses the whole request.
func (c *TypedColumn[R, T]) CheckStore(check func(ctx context.Context, instance pcp.Instance, value T) error) *TypedColumn[R, T] {
	c.column.metric.Store.Check, c.column.metric.Store.AuthorChecks = typedStore(check), check != nil
	return c
}

func (c *TypedColumn[R, T]) snapshot() (column[R], error) { //nolint:unused // it implements Column, which the linter misses for generic types
	if c == nil {
		return column[R]{}, errors.New("a column is nil")
	}
	if c.column.value == nil {
		return column[R]{}, c.column.metric.Wrap(errors.New("it has no function to read its value"))
	}
	col, has, value, get := c.column, c.column.When, c.column.value, c.optional
	if has != nil {
		col.value = func(row R) (pcp.Value, bool) {
			if !has(row) {
				return pcp.Value{}, false
			}
			return value(row)
		}
	}
	if get != nil {
		// A fetch reads a row's value straight after When has accepted the row. Each
		// source takes its own snapshot and runs one callback at a time, so no lock is needed.
		var latest T
		col.When = func(row R) (ok bool) {
			if has == nil || has(row) {
				latest, ok = get(row)
			}
			return ok
		}
		if col.holdsBytes() {
			col.Bytes = func(R) string { return native.View(latest) }
		} else {
			col.Number = func(R) uint64 { return native.Bits(latest) }
		}
	}
	return col, nil
}

func (c *column[R]) holdsBytes() bool {
	return c.metric.Type == pcp.TypeString || c.metric.Type == pcp.TypeAggregate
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
