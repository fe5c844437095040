package pmda

import (
	"context"
	"errors"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/registry"
)

// A Group is a [Source] of metrics that have a single value each and are read
// together, such as the fields of one status report.
type Group[R any] struct {
	// Collect reads the row, once for each fetch of any of the columns.
	Collect func(context.Context) (R, error)

	Columns []Column[R]

	sourceLock
}

type group[R any] struct {
	read    func(context.Context) (R, error)
	columns []collect.Column[R]
}

func (g *Group[R]) declare(*Registry) (*registry.Source, error) {
	if len(g.Columns) == 0 {
		return nil, errors.New("a Group has no columns")
	}
	columns, metrics, err := snapshotColumns(g.Columns)
	if err != nil {
		return nil, err
	}
	src, err := registry.NewSource(g.callbackLock(), &group[R]{read: g.Collect, columns: readers(columns)}, metrics...)
	switch {
	case err != nil:
		return nil, err
	case g.Collect == nil:
		return nil, src.Invalid("its Group has no Collect function")
	}
	src.Overwrites = true
	return src, nil
}

func (g *group[R]) Collect(ctx context.Context, j *collect.Job) error {
	row, err := g.read(ctx)
	if err != nil {
		return err
	}
	collect.WriteSingle(g.columns, j, row)
	return nil
}
