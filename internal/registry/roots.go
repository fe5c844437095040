package registry

import (
	"maps"
	"slices"
	"strings"
)

// Roots returns the first components of the names, and the prefixes of the
// outermost trees. Both are sorted. It refreshes nothing.
func (r *Registry) Roots() (roots, trees []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := map[string]bool{}
	add := func(name string) {
		root, _, _ := strings.Cut(name, ".")
		found[root] = true
	}
	for name := range r.names.leaves {
		add(name)
	}
	for _, d := range r.declared {
		if d.Tree != nil && !r.inTree(d.Tree.Prefix) {
			add(d.Tree.Prefix)
			trees = append(trees, d.Tree.Prefix)
		}
	}
	slices.Sort(trees)
	return slices.Sorted(maps.Keys(found)), trees
}
