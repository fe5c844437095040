package registry

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// search calls look under the lock. If that finds nothing, it refreshes the trees
// in scope and looks again. The error is then notFound, unless the agent is starting.
func (r *Registry) search(ctx context.Context, scope trees.Scope, notFound pcp.Error, look func() bool) (trees.Request, error) {
	request, starting, err := r.begin(ctx)
	if err != nil {
		return request, err
	}
	found := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return look()
	}
	if found() {
		return request, nil
	}
	if starting {
		return request, pcp.ErrAgain
	}
	if r.refresh(ctx, request, scope); found() {
		return request, nil
	}
	return request, notFound
}

func (r *Registry) findMetric(ctx context.Context, id pcp.PMID) (m catalog.Metric, err error) {
	r.checkDomain(id)
	_, err = r.search(ctx, trees.All(trees.ShortAge), pcp.ErrPMID, func() (known bool) {
		m, known = r.describe(id)
		return known
	})
	return m, err
}

// Desc implements answer.Handler.
func (r *Registry) Desc(ctx context.Context, id pcp.PMID) (pcp.Desc, error) {
	m, err := r.findMetric(ctx, id)
	if err != nil {
		return pcp.Desc{}, err
	}
	return r.withDomain(m.Desc), nil
}

// Names implements answer.Handler.
func (r *Registry) Names(ctx context.Context, id pcp.PMID) ([]string, error) {
	m, err := r.findMetric(ctx, id)
	if err != nil {
		return nil, err
	}
	return append([]string{m.Name}, m.Aliases...), nil
}

// Help implements answer.Handler.
func (r *Registry) Help(ctx context.Context, s pcp.Subject) (string, error) {
	if _, _, err := r.begin(ctx); err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.Level != pcp.LevelInDom {
		m, _ := r.describe(s.PMID)
		return m.Help, nil
	}
	if d := r.inDom(s.InDom); d != nil {
		return d.declared.Help, nil
	}
	return "", nil
}

// Leaves implements answer.Handler. A lookup of a known metric refreshes nothing,
// whereas a walk has to see the latest names.
func (r *Registry) Leaves(ctx context.Context, name string) ([]pcp.Leaf, error) {
	var leaves []pcp.Leaf
	refreshed, single := false, false
	_, err := r.search(ctx, trees.Around(name, 0), pcp.ErrName, func() bool {
		leaves = r.leaf(name)
		// A removed metric may have become a subtree. It is then both.
		if single = len(leaves) > 0 && r.names.subtrees[name] == 0; single {
			return true
		}
		if !refreshed && !r.starting.Holds() {
			refreshed = true
			return false
		}
		leaves = append(leaves, r.leavesBelow(name)...)
		return len(leaves) > 0
	})
	if single || errors.Is(err, ErrNotServing) {
		return leaves, err
	}
	treeErrors := r.trees.Errors(name)
	switch {
	case slices.ContainsFunc(treeErrors, func(err error) bool { return errors.Is(err, answer.ErrIncomplete) }):
		return nil, answer.ErrIncomplete
	case err != nil && len(treeErrors) > 0:
		return nil, pcp.ErrAgain // A failure to look must not read as absence.
	}
	return leaves, err
}

// leaf returns the metric called name, as a list of one or none.
func (r *Registry) leaf(name string) []pcp.Leaf {
	desc, known := r.descNamed(name)
	if !known || r.names.leaves[name] == nil && r.awaitedName[name] == nil && !r.showsRemoved(name) {
		return nil
	}
	return []pcp.Leaf{{Name: name, PMID: inDomain(r.domain, desc.PMID)}}
}

// leavesBelow returns the registered metrics below prefix, and then the awaited ones.
func (r *Registry) leavesBelow(prefix string) []pcp.Leaf {
	var leaves, awaited []pcp.Leaf
	for _, name := range r.names.below(prefix) {
		leaves = append(leaves, pcp.Leaf{Name: name, PMID: r.names.leaves[name].PMID(r.domain)})
	}
	for name, m := range r.awaitedName {
		if name != prefix && ident.Within(name, prefix) && r.names.conflict(name) == nil {
			awaited = append(awaited, pcp.Leaf{Name: name, PMID: inDomain(r.domain, m.Desc.PMID)})
		}
	}
	slices.SortFunc(awaited, func(a, b pcp.Leaf) int { return strings.Compare(a.Name, b.Name) })
	return append(leaves, awaited...)
}
