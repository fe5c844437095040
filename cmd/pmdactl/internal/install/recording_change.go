package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// LargeRecording is the number of megabytes a day above which [Site.Record] wants to be told that it is meant.
const LargeRecording = 250

// Record changes what is recorded of one agent, which goes on running. Each change names a subtree, or the agent.
func (s *Site) Record(ctx context.Context, changes []recording.Subtree, allowLarge bool, o Options) error {
	return s.locked(ctx, o, func(*plan) error {
		r := &run{Site: s, plan: &plan{Recording: &recordingPlan{Asked: true}}, Options: o}
		defer r.close()
		if err := errors.Join(r.findAgent(changes), r.connect(ctx)); err != nil {
			return err
		}
		if err := r.planChoice(ctx); err != nil {
			return err
		}
		if err := r.showCost(ctx, r.Recording.namedParts(), allowLarge); err != nil {
			return err
		}
		if o.DryRun {
			o.printf("Dry run: nothing was changed.")
			return nil
		}
		if err := r.Changes.Apply(); err != nil {
			return errors.Join(err, r.Changes.Reversed().Apply())
		}
		if err := r.applyRecording(ctx); err != nil {
			return err
		}
		r.noteCaveats(ctx, r.Recording.namedParts())
		r.noteOthersRecording(ctx)
		r.printNotes()
		return nil
	})
}

// noteOthersRecording warns of stopped names that the rest of a logger's configuration has too.
func (r *run) noteOthersRecording(ctx context.Context) {
	loggers, _ := pmlogger.Find(r.get) // Any failure has been reported.
	for _, l := range loggers {
		words, _ := l.Configured(ctx)
		for _, change := range r.Recording.named {
			if change.Off && !r.Recording.selection.Recorded().Overlaps(change.Name) && pmns.NewSet(words...).Overlaps(change.Name) {
				r.notef("Warning: %s is still recorded by %v, through a part of %s that is not pmdactl's.", change.Name, l, l.Config)
			}
		}
	}
}

// findAgent notes in the plan which agent the changes are about, and which of its subtrees.
func (r *run) findAgent(changes []recording.Subtree) error {
	agents, err := r.Agents()
	if err != nil {
		return err
	}
	for _, change := range changes {
		agent, names, err := agentOf(change.Name, agents)
		if err != nil {
			return err
		}
		if r.To != nil && r.To != agent {
			return fmt.Errorf("%s belongs to the agent %s, not %s; name one agent's metrics at a time", change.Name, agent.Name, r.Name)
		}
		r.Name, r.To = agent.Name, agent
		for _, change.Name = range names {
			r.Recording.named = append(r.Recording.named, change)
		}
	}
	return nil
}

// agentOf returns the agent that has a subtree or, failing that, is called so, and the subtrees that are meant.
func agentOf(name string, agents []*Agent) (agent *Agent, subtrees []string, err error) {
	owners := slices.DeleteFunc(slices.Clone(agents), func(a *Agent) bool { return !a.names().Overlaps(name) })
	var names []string
	switch len(owners) {
	case 0:
		for _, a := range agents {
			if a.Name == name && len(a.Leaves) > 0 {
				return a, a.roots(), nil
			}
			names = append(append(names, a.Name), pmns.Names(a.Leaves)...)
		}
		return nil, nil, fmt.Errorf("there is no agent, metric or subtree %s. %s", name, recording.Nearest(name, names))
	case 1:
		return owners[0], []string{name}, nil
	}
	for _, a := range owners {
		names = append(names, a.Name)
	}
	return nil, nil, fmt.Errorf("%s has metrics of the agents %s; name a part of it that has only one's", name, strings.Join(names, ", "))
}

// planChoice applies the changes to the saved choice, and plans the groups for the metrics that the agent has now.
func (r *run) planChoice(ctx context.Context) error {
	old, readErr := r.readChoice(r.Name)
	inv, err := r.pmcd.inventory(ctx, r.To)
	if err := cmp.Or(readErr, err); err != nil {
		return err
	}
	choice := *cmp.Or(old, new(recording.Nothing(r.To.roots())))
	before := recording.Select(choice, r.To.roots(), inv)
	for _, change := range r.Recording.named {
		// What has no metrics can be stopped if it has been chosen, and to stop it twice is no mistake.
		if change.Off && before.Lacks(change.Name) && !before.Recorded().Overlaps(change.Name) && !slices.Contains(before.Subtrees, change) {
			return fmt.Errorf("%s is not recorded, and has no metrics. %s", change.Name, before.Nearest(change.Name))
		}
		if err := before.CheckNames([]recording.Subtree{change}); err != nil && !change.Off {
			return err
		}
		choice = choice.With(change, r.To.roots())
	}
	// An agent that is down can be stopped whole, but for anything else its names are needed.
	if len(inv.Descs) == 0 && !choice.IsNothing() {
		return fmt.Errorf("%s lists no metrics\nSee why with: pmdactl status %[1]s", r.Name)
	}
	r.Recording.Choice, r.Recording.others = &choice, r.othersRecorded(ctx, r.To)
	if err := r.planGroups(inv); err != nil {
		return err
	}
	for _, change := range r.Recording.named {
		if change.Off && r.Recording.selection.Recorded().Covers(change.Name) {
			return fmt.Errorf("%s cannot be left out of what is recorded with it\nStop the subtree above it, or try again once that has metrics", change.Name)
		}
	}
	return nil
}

func (d *PMCD) inventory(ctx context.Context, agent *Agent) (*recording.Inventory, error) {
	metrics, err := d.describe(ctx, agent)
	if err != nil {
		return nil, err
	}
	return recording.NewInventory(ctx, d.Client, metrics)
}

// namedParts returns the selection with only the parts that this command has chosen.
func (p *recordingPlan) namedParts() *recording.Selection {
	var names []string
	for _, subtree := range p.named {
		if !subtree.Off {
			names = append(names, subtree.Name)
		}
	}
	chosen, named := *p.selection, pmns.NewSet(names...)
	chosen.Parts = slices.DeleteFunc(slices.Clone(chosen.Parts), func(part recording.Part) bool { return !named.Overlaps(part.Name) })
	return &chosen
}

// showCost prints what a selection will cost, and refuses a large one unless that is allowed.
func (r *run) showCost(ctx context.Context, selection *recording.Selection, allowLarge bool) error {
	recordings, err := r.recordings(ctx, r.pmcd, r.Name, selection)
	if err != nil {
		return err
	}
	total := 0.0
	for _, rec := range recordings {
		r.printf("%v", rec)
		total += rec.Megabytes
	}
	if total > LargeRecording && !allowLarge {
		return fmt.Errorf("that is over %d MB a day, so nothing was changed\nChoose a longer interval or fewer metrics, or go ahead with --allow-large", LargeRecording)
	}
	return nil
}

// unboundServices returns a warning for each selected service of a hub whose name no --bind protects.
func (d *PMCD) unboundServices(ctx context.Context, selection *recording.Selection) (warnings []string) {
	var seen []string
	for _, part := range selection.Parts {
		root, rest, _ := strings.Cut(part.Name, ".")
		service, _, _ := strings.Cut(rest, ".")
		control := root + "." + publish.Control
		if service == "" || service == publish.Control || slices.Contains(seen, service) || selection.Lacks(control+".replicas") {
			continue
		}
		seen = append(seen, service)
		if bound := d.Values(ctx, control+".bound")[""]; !slices.Contains(strings.Fields(bound.String()), service) {
			warnings = append(warnings, fmt.Sprintf("Warning: %s.%s is recorded, but belongs to whichever local user publishes or pushes it first, "+
				"as pmdactl status shows. To choose, add this to the hub's flags: --bind %[2]s=USER", root, service))
		}
	}
	return warnings
}
