package pmda

import (
	"context"
	"errors"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/protocol/native"
	"github.com/pmdago/pmda/pcp"
)

// A Scalar is the [Source] that [Func] returns. Its methods add to the
// declaration and return the same Scalar; call them before registering it.
type Scalar[T pcp.Native] struct {
	column *TypedColumn[struct{}, T]
	get    getter[T]
	sourceLock
}

// Func declares a metric with a single value, which get returns at each fetch.
// The result of get is the metric's type, as for [Col]. To serve a counter that
// other goroutines update, pass the Load method of a [sync/atomic] type; for a
// value that needs a context or can fail, use a [Group].
func Func[T pcp.Native](m Metric, get func() T) *Scalar[T] {
	return &Scalar[T]{column: Col(m, func(struct{}) T { return get() }), get: get}
}

// OnStore lets clients set the metric, as [TypedColumn.OnStore] does.
func (s *Scalar[T]) OnStore(set func(ctx context.Context, value T) error) *Scalar[T] {
	s.column.OnStore(withoutInstance(set))
	return s
}

// CheckStore has check approve each value, as [TypedColumn.CheckStore] does.
func (s *Scalar[T]) CheckStore(check func(ctx context.Context, value T) error) *Scalar[T] {
	s.column.CheckStore(withoutInstance(check))
	return s
}

func withoutInstance[T any](f func(context.Context, T) error) func(context.Context, pcp.Instance, T) error {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, _ pcp.Instance, value T) error { return f(ctx, value) }
}

func (s *Scalar[T]) declare(d declaration) error {
	switch {
	case s.column == nil:
		return errors.New("a Scalar did not come from Func")
	case s.get == nil:
		return s.column.metric.Wrap(errors.New("it has no function to read its value"))
	}
	src, err := d.Add(s.get, s.column.metric)
	if err == nil {
		src.Overwrites = true
	}
	return err
}

// getter collects without a RowWriter, as an agent may have thousands of them.
type getter[T pcp.Native] func() T

func (get getter[T]) Collect(_ context.Context, j *collect.Job) error {
	if out := &j.Outputs[0]; out.Vector.HoldsNumbers() {
		out.Vector.SetSingle(collect.SingleInstance, native.Bits(get()))
	} else {
		j.SetBytes(out, native.View(get()))
	}
	return nil
}
