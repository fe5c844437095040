package pmda

import (
	"context"
	"errors"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/pcp"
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
	writer  collect.RowWriter[R]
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
	if err == nil && g.Collect == nil {
		err = src.Invalid("its Group has no Collect function")
	}
	return src, err
}

func (g *group[R]) Collect(ctx context.Context, j *collect.Job) error {
	row, err := g.read(ctx)
	if err != nil {
		return err
	}
	g.writer.Begin(g.columns, j)
	defer g.writer.End(j)
	g.writer.Write(pcp.NoInstance, row)
	return nil
}
