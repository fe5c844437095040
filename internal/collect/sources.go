package collect

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/pcp"
)

// Sources is what a fetch needs of a registry.
type Sources interface {
	// Resolve sets the target of each id. If trees must be refreshed first, it
	// says so, and is called again afterwards. Otherwise the targets hold for as
	// long as Version returns the same version.
	Resolve(ctx context.Context, ids []pcp.PMID, targets []Target) (version Version, needsTrees bool)

	// RefreshTrees refreshes the trees that ids lie below, or may lie below.
	RefreshTrees(ctx context.Context, ids []pcp.PMID, began time.Time)

	Version() Version
}

// A Version counts the changes to a registry. The zero Version is never current.
type Version uint64

// A Target says where the values of one metric come from.
type Target struct {
	Metric *Metric // nil if the metric is not registered, and so has no values
	Err    error   // if not nil, it stands for the values
	InTree bool    // the metric lies below a tree, or may, so the target holds only after a refresh
}

// A Metric is one column of a source. It does not change once it is served.
type Metric struct {
	Name   string
	Type   pcp.Type
	Allow  func(*client.Client) bool // nil allows every client
	Source *Source
	Column int // its place among the source's metrics
}

// A Source is what is called, once, for all of its metrics in a fetch.
type Source struct {
	Collector Collector
	Guard     *guard.Guard
	InDom     pcp.InDomID // pcp.NullInDom unless it is a table

	// Overwrites says that the collector replaces the last fetch's values of every
	// output. That saves a pass over what may be thousands, to empty them first.
	Overwrites bool

	sharing sharing
}

// A Collector writes the values that a job asks for.
type Collector interface {
	Collect(context.Context, *Job) error
}

// A RowKeeper is the Collector of a table.
type RowKeeper interface {
	// KeepRows notes the rows that have just been fetched. What it returns, which may
	// be nil, records that another client has been given them too.
	KeepRows() (given func(*client.Client))
}
