package pmda

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/ident"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// describe returns what is known of a metric, whether or not it is registered.
func (r *Registry) describe(id pcp.PMID) (m catalog.Metric, known bool) {
	id = r.localID(id)
	if live := r.byID[id]; live != nil {
		return catalog.Metric{Name: live.Name, Aliases: live.Aliases, Desc: live.desc(), Help: live.Help}, true
	}
	if awaited := r.awaited[id]; awaited != nil {
		return *awaited, true
	}
	if gone, ok := r.catalog.Retired(id); ok && r.lingers(gone) {
		return gone, true
	}
	return m, false
}

// find is describe for a request: it looks again after refreshing the trees.
func (r *Registry) find(ctx context.Context, id pcp.PMID) (m catalog.Metric, err error) {
	err = r.search(ctx, demandAll(recent), pcp.ErrPMID, func() (known bool) {
		m, known = r.describe(id)
		return known
	})
	return m, err
}

// search calls look under the lock, and again after refreshing the wanted trees
// if it finds nothing. Then the error is notFound, unless it may yet turn up.
func (r *Registry) search(ctx context.Context, wanted demand, notFound pcp.Error, look func() bool) error {
	began := time.Now()
	policy, starting, err := r.enter(ctx)
	if err != nil {
		return err
	}
	found := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return look()
	}
	if found() {
		return nil
	}
	if starting {
		return pcp.ErrAgain
	}
	if r.refresh(ctx, policy, began, wanted); found() {
		return nil
	}
	return notFound
}

// Desc implements [Handler].
func (r *Registry) Desc(ctx context.Context, id pcp.PMID) (pcp.Desc, error) {
	m, err := r.find(ctx, id)
	if err != nil {
		return pcp.Desc{}, err
	}
	if m.Desc.PMID = id; m.Desc.InDom != pcp.NullInDom {
		m.Desc.InDom = pcp.NewInDomID(id.Domain(), m.Desc.InDom.Serial())
	}
	return m.Desc, nil
}

// Names implements [Handler].
func (r *Registry) Names(ctx context.Context, id pcp.PMID) ([]string, error) {
	m, err := r.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return append([]string{m.Name}, m.Aliases...), nil
}

// Help implements [Handler].
func (r *Registry) Help(ctx context.Context, s pcp.Subject) (string, error) {
	if _, _, err := r.enter(ctx); err != nil {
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

// Leaves implements [Handler].
func (r *Registry) Leaves(ctx context.Context, name string) ([]pcp.Leaf, error) {
	var leaves []pcp.Leaf
	walk := false // which has to see the latest names, unlike a lookup
	err := r.search(ctx, demandAround(name, current), pcp.ErrName, func() bool {
		if leaf, ok := r.leaf(name); ok {
			leaves = []pcp.Leaf{leaf}
		} else if walk || r.starting.active() {
			leaves = r.leavesBelow(name)
		}
		walk = true
		return len(leaves) > 0
	})
	return leaves, err
}

func (r *Registry) leaf(name string) (pcp.Leaf, bool) {
	if m := r.names.leaves[name]; m != nil {
		return pcp.Leaf{Name: name, PMID: inDomain(r.domain, m.pmid)}, true
	}
	m := r.awaitedName[name]
	if gone, ok := r.catalog.RetiredNamed(name); m == nil && ok && r.lingers(gone) {
		m = &gone
	}
	if m != nil && r.names.conflict(name) == nil {
		return pcp.Leaf{Name: name, PMID: inDomain(r.domain, m.Desc.PMID)}, true
	}
	return pcp.Leaf{}, false
}

func (r *Registry) leavesBelow(prefix string) (leaves []pcp.Leaf) {
	for _, found := range r.names.below(prefix) {
		leaves = append(leaves, pcp.Leaf{Name: found.name, PMID: inDomain(r.domain, found.metric.pmid)})
	}
	for _, name := range slices.Sorted(maps.Keys(r.awaitedName)) {
		if ident.Within(name, prefix) && r.names.leaves[name] == nil {
			if leaf, ok := r.leaf(name); ok {
				leaves = append(leaves, leaf)
			}
		}
	}
	return leaves
}
