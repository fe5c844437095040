package install

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// setNames plans a namespace with leaves in place of the departing agent's
// names, and of any leftovers in their way.
func (p *planner) setNames(leaves []pmns.Leaf) error {
	before := p.ns.Leaves()
	wanted := map[pmns.Leaf]bool{}
	for _, l := range leaves {
		wanted[l] = true
	}
	oldDomain, names := p.oldDomain(), pmns.SetOf(leaves)
	p.ns.DeleteFunc(func(l pmns.Leaf) bool {
		if wanted[l] { // Names that stay also keep their place.
			delete(wanted, l)
			return false
		}
		return l.Domain == oldDomain || names.Overlaps(l.Name)
	})
	err := p.ns.Add(slices.DeleteFunc(slices.Clone(leaves), func(l pmns.Leaf) bool { return !wanted[l] })...)
	if err != nil || slices.Equal(before, p.ns.Leaves()) {
		return err
	}
	original, err := os.ReadFile(p.namespacePath)
	if err != nil {
		return err
	}
	return p.Changes.Set(p.namespacePath, edit.Text(string(p.ns.Patch(p.namespacePath, original, p.pmnsOptions()))))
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
			for _, l := range ns.Leaves() {
				dropped[l.Top()] = true
			}
		}
	}
	return slices.ContainsFunc(leaves, func(l pmns.Leaf) bool { return dropped[l.Top()] })
}

func (p *planner) ownsRebuildFile() bool { return p.old != nil && p.old.RebuildFile }

func (p *planner) setRebuildFile(needed bool, leaves []pmns.Leaf) error {
	if needed {
		var ns pmns.Namespace
		if err := ns.Add(leaves...); err != nil {
			return err
		}
		return p.Changes.Set(p.rebuildPath(), edit.Text(string(ns.Format())))
	}
	if p.ownsRebuildFile() {
		return p.Changes.Set(p.rebuildPath(), edit.Content{})
	}
	return nil
}
