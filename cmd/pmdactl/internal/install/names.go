package install

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// setNames plans a namespace with leaves in place of the departing agent's
// names, and of any leftovers in their way.
func (p *planner) setNames(leaves []pmns.Leaf) error {
	oldDomain, names := p.oldDomain(), pmns.SetOf(leaves)
	others := slices.DeleteFunc(slices.Clone(p.ns), func(l pmns.Leaf) bool { return l.Domain == oldDomain || names.Overlaps(l.Name) })
	if pmns.Same(p.ns, slices.Concat(others, leaves)) {
		return nil
	}
	content, err := p.namespaceWith(slices.Concat(others, leaves))
	if err != nil {
		return err
	}
	return p.Changes.Set(p.namespacePath, content)
}

// namespaceWith returns the namespace file as it would be with just those leaves.
func (s *Site) namespaceWith(leaves []pmns.Leaf) (edit.Content, error) {
	text, err := os.ReadFile(s.namespacePath)
	return edit.Text(pmns.Patch(s.namespacePath, string(text), leaves, s.pmnsOptions())), cmp.Or(err, pmns.Check(leaves))
}

// rebuildPath is the file that PCP's Rebuild merges in for as long as pmcd.conf has the agent.
func (p *planner) rebuildPath() string { return filepath.Join(p.pmnsDir, "root_"+p.Name) }

// droppedByRebuild reports whether an upgrade of PCP would lose some of these
// names. Its Rebuild keeps the namespace, except for the top-level names of
// PCP's own agents, which it takes afresh from the root_* files.
func (p *planner) droppedByRebuild(leaves []pmns.Leaf) bool {
	dropped := map[string]bool{"proc": true, "cgroup": true, "pagebuf": true, "origin": true}
	for _, path := range filesWithPrefix(p.pmnsDir, "root_") {
		if ns, err := pmns.Load(path, pmns.Options{IncludeDirs: []string{p.pmnsDir}, Domain: 1}); err == nil && path != p.rebuildPath() {
			for _, l := range ns {
				dropped[l.Top()] = true
			}
		}
	}
	return slices.ContainsFunc(leaves, func(l pmns.Leaf) bool { return dropped[l.Top()] })
}
