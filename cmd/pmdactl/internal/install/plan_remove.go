package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
	"github.com/pmdago/pmda/internal/check"
)

// planRemove plans the removal of an agent, and the return of the one that it replaced.
func (p *planner) planRemove(ctx context.Context) error {
	switch {
	case p.From == nil && !p.old.exists():
		return p.NotInstalled(p.Name)
	case p.installedByOthers() && !p.Force:
		return fmt.Errorf("%s was not installed by pmdactl\nUse ./Remove in %s, or add --force to take out its line and names and keep its files", p.Name, p.dir)
	}
	p.Removal = true
	var line string
	var leaves []pmns.Leaf
	if p.From != nil && !p.installedByOthers() && p.old.Replaced != nil {
		if err := p.restoreReplaced(p.old.Replaced); err != nil {
			p.warnf("the agent that %s replaced cannot return: %v", p.Name, err)
		} else {
			line, leaves = p.old.Replaced.Line, p.To.Leaves
		}
	}
	if p.To == nil {
		p.rememberMetrics(ctx)
	}
	err := errors.Join(p.setLine(line), p.setNames(leaves), p.planNoRecording())
	if p.old.RebuildFile {
		err = errors.Join(err, p.Changes.Set(p.rebuildPath(), edit.Content{}))
	}
	if p.old.exists() {
		err = errors.Join(err, p.planConfig(new(manifest.Manifest)))
		dirs := slices.Clone(p.old.Dirs)
		slices.Reverse(dirs)
		for _, rel := range slices.Concat(p.old.files(), []string{recordName}, dirs) {
			err = errors.Join(err, p.Changes.Set(filepath.Join(p.dir, rel), edit.Content{}))
		}
	}
	return err
}

// restoreReplaced makes the replaced agent the plan's goal, unless its place has been taken since.
func (p *planner) restoreReplaced(r *replaced) error {
	e, err := parseLine(r.Line)
	if err != nil {
		return err
	}
	for _, word := range e.Command {
		if rel, inDir := strings.CutPrefix(word, p.dir+"/"); inDir && (!edit.Exists(word) || slices.Contains(p.old.files(), rel)) {
			return fmt.Errorf("%s is gone", word)
		}
	}
	if other := p.holder(e.Domain); other != "" {
		return fmt.Errorf("its domain %d now belongs to %s", e.Domain, other)
	}
	leaves, err := pmns.Parse(recordName, []byte(r.Namespace), pmns.Options{})
	if err == nil {
		err = p.checkNames(e.Domain, leaves, false)
	}
	if err == nil {
		p.To = &Agent{Entry: e, Process: e.Command, Leaves: leaves}
	}
	return err
}

// rememberMetrics notes a recorded agent's metrics in its rules, so that a later install is compared with what archives hold.
func (p *planner) rememberMetrics(ctx context.Context) {
	old := p.runningSchema(ctx)
	if old == nil || p.Recorded(ctx).State(pmns.Names(p.From.Leaves)...) == NotRecorded {
		return
	}
	rules, readErr := edit.Read(p.rulesPath(p.Name))
	c, err := upgrade.Compare(upgrade.Input{Old: old, New: &check.Schema{Domain: old.Domain}, Rules: rules.Data})
	if err = cmp.Or(readErr, err); err == nil {
		err = p.acceptChanges(ctx, c)
	}
	if err != nil {
		p.warnf("a later install will not be compared with these metrics: %v", err)
	}
}
