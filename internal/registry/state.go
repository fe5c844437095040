package registry

import (
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
)

// Of returns the inside of a *pmda.Registry, for our own agents. Package pmda sets it.
var Of func(public any) *Registry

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

// Forget lets a name that is not registered come back with any descriptor.
func (r *Registry) Forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attachment != nil && r.names.leaves[name] == nil {
		r.stopAwaiting(r.awaitedName[name])
		r.catalog.Forget(name)
	}
}
