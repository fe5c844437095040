package registry

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/pcp"
)

// Fetch fills in f, for a handler that wraps the registry.
func (r *Registry) Fetch(ctx context.Context, f *collect.Fetch) error {
	policy := r.policy.Load()
	if policy == nil {
		return ErrNotServing
	}
	f.Collect(ctx, r, policy)
	return nil
}

// Version implements [collect.Sources].
func (r *Registry) Version() collect.Version { return collect.Version(r.version.Load()) }

// Resolve implements [collect.Sources].
func (r *Registry) Resolve(ctx context.Context, ids []pcp.PMID, targets []collect.Target) (version collect.Version, needsTrees bool) {
	version = r.Version() // This comes first, so that any change from here on outdates the targets.
	if _, starting, _ := r.begin(ctx); starting {
		for i := range targets {
			targets[i] = collect.Target{Err: pcp.ErrAgain}
		}
		return version, false
	}
	r.checkDomain(ids[0])
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, id := range ids {
		targets[i] = r.target(id)
		needsTrees = needsTrees || targets[i].InTree
	}
	return version, needsTrees
}

func (r *Registry) target(id pcp.PMID) collect.Target {
	local := r.localID(id)
	if m := r.byID[local]; m != nil {
		tree, inTree := r.trees.Above(m.Name)
		return collect.Target{Metric: &m.Metric, Err: tree.Err, InTree: inTree}
	}
	m, known := r.describe(id)
	switch {
	case !known:
		return collect.Target{Err: pcp.ErrPMID, InTree: !r.trees.Empty()}
	case r.awaited[local] != nil:
		return collect.Target{Err: pcp.ErrAgain, InTree: r.inTree(m.Name)}
	default:
		return collect.Target{InTree: r.inTree(m.Name)} // It has no values until it returns.
	}
}

// RefreshTrees implements [collect.Sources].
func (r *Registry) RefreshTrees(ctx context.Context, ids []pcp.PMID, began time.Time) {
	r.afterRefresh(r.trees.RefreshForFetch(ctx, trees.Request{Policy: r.policy.Load(), Began: began}, ids, r.scopesOf(ids)...))
}

// scopesOf returns the trees that a fetch needs. An unknown metric could be below any.
func (r *Registry) scopesOf(ids []pcp.PMID) []trees.Scope {
	r.mu.Lock()
	defer r.mu.Unlock()
	scopes := make([]trees.Scope, 1, 2)
	for _, id := range ids {
		if m, known := r.describe(id); known {
			scopes[0].AddAbove(m.Name)
		} else if len(scopes) == 1 {
			scopes = append(scopes, trees.All(trees.ShortAge))
		}
	}
	return scopes
}
