package registry

import (
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// IsStarting implements answer.Registry.
func (r *Registry) IsStarting() bool { return r.starting.Holds() }

// UnusedID implements answer.Registry. Automatic ids never lie in the last cluster.
// Should an author have pinned this one, the hub ignores its values.
func (r *Registry) UnusedID() pcp.PMID { return pcp.NewPMID(r.domain, pcp.MaxCluster, pcp.MaxItem-1) }

// IsNumbered implements answer.Registry.
func (r *Registry) IsNumbered(id pcp.InDomID) bool {
	_, numbered := r.cacheOf(id)
	return numbered
}

// Counting implements answer.Registry.
func (r *Registry) Counting(id pcp.PMID) pdu.Counting {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch m := r.byID[r.localID(id)]; {
	case m == nil:
		return pdu.Unknown
	case m.PerProcess:
		return pdu.Own
	default:
		return m.source.Counting
	}
}

// AsAdded implements answer.Registry.
func (r *Registry) AsAdded(id pcp.InDomID, rows []pdu.Row) {
	cache, _ := r.cacheOf(id)
	for i := 0; cache != nil && i < len(rows); i++ {
		// A handler that wraps the registry may have named the instance itself.
		if entry, ok := cache.ByID(rows[i].ID); ok && entry.Shown == rows[i].Name {
			rows[i].Name, rows[i].Fixed = entry.Name, entry.Given
		}
	}
}

func (r *Registry) cacheOf(id pcp.InDomID) (cache *instcache.Cache, numbered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.inDom(id); d != nil {
		return d.cache, d.declared.Numbered
	}
	return nil, false
}
