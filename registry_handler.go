package pmda

import (
	"context"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/pcp"
)

// Fetch implements [Handler]. It gives each metric its values or an error, and
// returns within [Agent.Timeout] whatever the collectors do.
func (r *Registry) Fetch(ctx context.Context, f *Fetch) error {
	return r.inner().Fetch(ctx, (*collect.Fetch)(f))
}

// Store implements [Handler]. It applies no value unless all pass their checks.
func (r *Registry) Store(ctx context.Context, samples []pcp.Sample) error {
	return r.inner().Store(ctx, samples)
}

// Instances implements [Handler]. To list a domain it calls the Collect function
// of each of its tables, and uses the last rows of any that fail. A lookup does
// so only if the instance is not known. A client's first listing after its fetch
// also has the instances of that fetch that have gone since.
func (r *Registry) Instances(ctx context.Context, q pcp.InstanceQuery) ([]pcp.Instance, error) {
	return r.inner().Instances(ctx, q)
}

// Desc implements [Handler].
func (r *Registry) Desc(ctx context.Context, id pcp.PMID) (pcp.Desc, error) {
	return r.inner().Desc(ctx, id)
}

// Help implements [Handler].
func (r *Registry) Help(ctx context.Context, s pcp.Subject) (string, error) {
	return r.inner().Help(ctx, s)
}

// Labels implements [Handler].
func (r *Registry) Labels(ctx context.Context, s pcp.Subject) ([]pcp.LabelSet, error) {
	return r.inner().Labels(ctx, s)
}

// Leaves implements [Handler].
func (r *Registry) Leaves(ctx context.Context, name string) ([]pcp.Leaf, error) {
	return r.inner().Leaves(ctx, name)
}

// Names implements [Handler].
func (r *Registry) Names(ctx context.Context, id pcp.PMID) ([]string, error) {
	return r.inner().Names(ctx, id)
}
