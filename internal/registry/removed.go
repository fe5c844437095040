package registry

import (
	"cmp"
	"maps"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// A running pmlogger exits when it cannot look up a metric that it logs, or list
// an instance domain whose values it has fetched. So what has been removed leaves
// the listings, but is still described to a client that asks for it.

// showsRemoved reports whether the removed metric called name is still described.
func (r *Registry) showsRemoved(name string) bool {
	return !r.hideRemoved || r.starting.Holds() || r.inTree(name)
}

// describe returns what is known of the metric with an id, whether or not it is
// registered. The ids in the result lack the domain.
func (r *Registry) describe(id pcp.PMID) (m catalog.Metric, known bool) {
	id = r.localID(id)
	if live := r.byID[id]; live != nil {
		return catalog.Metric{Name: live.Name, Aliases: live.Aliases, Desc: live.desc(), Help: live.Help}, true
	}
	if awaited := r.awaited[id]; awaited != nil {
		return *awaited, true
	}
	if gone, ok := r.catalog.Retired(id); ok && r.showsRemoved(gone.Name) {
		return gone, true
	}
	return m, false
}

// descNamed returns the descriptor that name has, or had last. Its ids lack the domain.
func (r *Registry) descNamed(name string) (pcp.Desc, bool) {
	if m := r.names.leaves[name]; m != nil {
		return m.desc(), true
	}
	return r.formerDesc(name)
}

// formerDesc is descNamed without the metrics that are registered.
func (r *Registry) formerDesc(name string) (pcp.Desc, bool) {
	if m := r.awaitedName[name]; m != nil {
		return m.Desc, true
	}
	gone, ok := r.catalog.FormerAlias(name)
	if !ok {
		gone, ok = r.catalog.RetiredNamed(name)
	}
	return gone.Desc, ok
}

func (r *Registry) withDomain(desc pcp.Desc) pcp.Desc {
	if desc.PMID = inDomain(r.domain, desc.PMID); desc.InDom != pcp.NullInDom {
		desc.InDom = pcp.NewInDomID(r.domain, desc.InDom.Serial())
	}
	return desc
}

// LastDesc returns the descriptor that name has, or had last.
func (r *Registry) LastDesc(name string) (pcp.Desc, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attachment == nil {
		return pcp.Desc{}, false
	}
	desc, ok := r.descNamed(name)
	if !ok {
		return pcp.Desc{}, false
	}
	return r.withDomain(desc), true
}

// historyOf returns the history of an instance domain. That outlasts the domain, for the
// clients that have yet to ask for the names of what they fetched.
func (r *Registry) historyOf(serial int) *fetched.History {
	if len(r.histories) > r.pruneHistories {
		maps.DeleteFunc(r.histories, func(serial int, h *fetched.History) bool { return r.bySerial[serial] == nil && h.Empty() })
		r.pruneHistories = 2 * len(r.histories)
	}
	r.histories[serial] = cmp.Or(r.histories[serial], new(fetched.History))
	return r.histories[serial]
}
