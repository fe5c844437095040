package pmda

import (
	"context"
	"errors"

	"github.com/pmdago/pmda/internal/native"
	"github.com/pmdago/pmda/pcp"
)

// A Scalar is the [Source] that [Func] returns. Its methods add to the
// declaration and return the same Scalar; call them before registering it.
type Scalar[T pcp.Native] struct {
	column *TypedColumn[struct{}, T]
	get    getter[T]
}

// Func declares a metric with a single value, which get returns at each fetch.
// The result of get is the metric's type, as for [Col]. To serve a counter that
// other goroutines update, pass the Load method of a [sync/atomic] type; for a
// value that needs a context or can fail, use a [Group].
func Func[T pcp.Native](m Metric, get func() T) *Scalar[T] {
	return &Scalar[T]{Col(m, func(struct{}) T { return get() }), get}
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

func (s *Scalar[T]) declare() (*source, error) {
	if s.column == nil {
		return nil, errors.New("a Scalar did not come from Func")
	}
	src, err := newSource(s.get, s.column.column.metric)
	if err == nil && s.get == nil {
		err = src.refuse("it has no function to read its value")
	}
	return src, err
}

// getter collects without a rowWriter, as an agent may have thousands of them.
type getter[T pcp.Native] func() T

var singleInstance = []int32{pcp.NoInstance}

func (get getter[T]) collect(_ context.Context, j *job) error {
	want := &j.wants[0]
	if want.vector.HoldsNumbers() {
		want.vector.AddNumber(native.Bits(get()))
	} else {
		j.fail(want, want.vector.AddBytes(native.View(get())))
	}
	want.vector.Instances = singleInstance
	return nil
}

// A Group is a [Source] of metrics that have a single value each and are read
// together, such as the fields of one status report.
type Group[R any] struct {
	// Collect reads the row, once for each fetch of any of the columns.
	Collect func(context.Context) (R, error)

	Columns []Column[R]

	_ struct{}
}

type group[R any] struct {
	read    func(context.Context) (R, error)
	columns []column[R]
	writer  rowWriter[R]
}

func (g *Group[R]) declare() (*source, error) {
	if len(g.Columns) == 0 {
		return nil, errors.New("a Group has no columns")
	}
	columns, metrics, err := snapshotColumns(g.Columns)
	if err != nil {
		return nil, err
	}
	src, err := newSource(&group[R]{read: g.Collect, columns: columns}, metrics...)
	if err == nil && g.Collect == nil {
		err = src.refuse("its Group has no Collect function")
	}
	return src, err
}

func (g *group[R]) collect(ctx context.Context, j *job) error {
	row, err := g.read(ctx)
	if err != nil {
		return err
	}
	g.writer.begin(g.columns, j)
	defer g.writer.end(j)
	g.writer.write(pcp.NoInstance, row)
	return nil
}
