package registry

import (
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// A Holder gives the type that embeds it a Registry, and no exported field or method.
type Holder struct{ held Registry }

func (h *Holder) registry() *Registry { return &h.held }

// An Embedder is a pmda.Registry, or a handler that embeds one.
type Embedder interface{ registry() *Registry }

// Of returns the Registry within e.
func Of(e Embedder) *Registry { return e.registry() }

// State returns the saved state, for an agent that chooses its own ids. It is nil
// until the registry is attached.
func (r *Registry) State() (*catalog.Catalog, *statedir.Dir) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attachment == nil {
		return nil, nil
	}
	return r.catalog, r.state
}

// Forget lets a name and an id that are not registered come back with any descriptor.
func (r *Registry) Forget(name string, id pcp.PMID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attachment == nil {
		return
	}
	holder, _ := r.catalog.Holder(inDomain(0, id))
	for _, name := range []string{name, holder.Name} {
		if r.names.leaves[name] == nil {
			r.stopAwaiting(r.awaitedName[name])
			r.catalog.Forget(name)
		}
	}
}
