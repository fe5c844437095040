package pmda

import (
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/collect/fields"
)

// A Group is a [Source] of metrics that have a single value each and are read
// together, such as the fields of one status report.
type Group[R any] struct {
	// Prefix, if set, serves the fields of R as metrics below that name, beside any
	// Columns. The package's section on struct tags has the rules.
	Prefix string

	// Collect reads the row, once for each fetch of any of the columns, or of the
	// tables and histograms that its fields hold.
	Collect func(context.Context) (R, error)

	Columns []Column[R]

	sourceLock
}

type group[R any] struct {
	read    func(context.Context) (R, error)
	columns []collect.Column[R]
}

func (g *Group[R]) declare(d declaration) error {
	layout, err := layoutOf[R](g.Prefix)
	if err == nil && len(layout.Labels) > 0 {
		err = fmt.Errorf("field %s: a Group has no instance to name or label", layout.Labels[0].Field)
	} else if err == nil {
		err = layout.CheckLabels(nil)
	}
	if err != nil {
		return badLayout(g.Prefix, err)
	}
	readers, metrics, err := allColumns(layout, g.Columns)
	if err != nil {
		return err
	}
	read := g.Collect
	if len(layout.Tables)+len(layout.Histograms) > 0 {
		read = OncePerFetch(read)
	}
	if len(metrics) > 0 {
		src, err := d.Add(&group[R]{read: read, columns: readers}, metrics...)
		if err != nil {
			return err
		}
		src.Overwrites = true
	}
	err = declareChildren(d, layout, nil, func(ctx context.Context, visit func(fields.Row)) error {
		row, err := read(ctx)
		if err == nil {
			visit(fields.Row{Addr: fields.Addr(&row, fields.Indirect[R]()), Single: true})
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case len(d.Sources) == 0:
		return errors.New("a Group has no columns")
	case g.Collect == nil:
		return d.Sources[0].Invalid("its Group has no Collect function")
	}
	return nil
}

func (g *group[R]) Collect(ctx context.Context, j *collect.Job) error {
	row, err := g.read(ctx)
	if err != nil {
		return err
	}
	collect.WriteSingle(g.columns, j, row)
	return nil
}
