package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/recorded"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/check"
)

// A RecordRequest says whether an install has the agent recorded. With the zero
// value, an agent that is recorded stays so, with the same choice.
type RecordRequest struct {
	On, Off bool
	// Optional makes a pmlogger that does not take up the agent a warning, not a failure.
	Optional bool
	// Choice overrides, field by field, what was chosen before. A package's default
	// replaces only an earlier default, and does so whole.
	recording.Choice
}

// choice returns what to record of an agent after the request, or nil if nobody has ever said.
func (r RecordRequest) choice(old *recording.Choice, roots []string) *recording.Choice {
	switch {
	case r.Off:
		return new(recording.Nothing(roots))
	case !r.On, r.Default && old != nil && !old.Default, r.Default && r.IsNothing() && (old == nil || old.IsNothing()):
		return old
	case r.Default || old == nil || old.IsNothing():
		return &r.Choice
	}
	choice := recording.Choice{Interval: cmp.Or(r.Interval, old.Interval), Subtrees: r.Subtrees}
	if len(r.Subtrees) == 0 {
		for _, subtree := range old.Subtrees {
			if r.Interval != 0 {
				subtree.Interval = 0
			}
			choice.Subtrees = append(choice.Subtrees, subtree)
		}
	}
	return &choice
}

// A recordingPlan is a plan's effect on what pmloggers record.
type recordingPlan struct {
	Choice   *recording.Choice `json:"choice,omitempty"` // nil if the agent is removed
	Asked    bool              `json:"asked,omitempty"`  // by this command, and not just kept from the last
	Required bool              `json:"required,omitempty"`

	others    int                  // how many metrics of other agents are recorded
	named     []recording.Subtree  // by this command
	selection *recording.Selection // nil while the groups stay as they are
}

func (s *Site) groupsDir() string { return recorded.Dir(s.get("PCP_VAR_DIR")) }

// readChoice returns nil if nobody has said what to record of the agent.
func (s *Site) readChoice(agent string) (*recording.Choice, error) {
	path := filepath.Join(s.groupsDir(), recording.ChoiceFile(agent))
	file, err := edit.Read(path)
	if err != nil || !file.Exists() {
		return nil, err
	}
	choice, err := recording.ParseChoice(file.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w\nDelete it, and run: pmdactl record %s", path, err, agent)
	}
	return &choice, nil
}

// planRecording plans the agent's pmlogconf groups. inv is nil if there was no trial run.
func (p *planner) planRecording(ctx context.Context, inv *recording.Inventory) error {
	request := p.Options.Record
	old, err := p.readChoice(p.Name)
	if err != nil && !request.Off {
		return err
	}
	choice := request.choice(old, p.To.roots())
	if choice == nil {
		return nil
	}
	p.Recording = &recordingPlan{Choice: choice, Asked: choice != old, Required: request.On && !request.Optional, others: p.othersRecorded(ctx, p.To)}
	if p.Recording.Required {
		p.Recording.named = request.Subtrees
	}
	if inv == nil && choice == old {
		return nil
	}
	// Only the running agent tells for sure which names it lacks.
	if err := recording.Select(*choice, p.To.roots(), nil).CheckNames(p.Recording.named); err != nil {
		return err
	}
	return p.planGroups(inv)
}

// planGroups works out what to record, refuses more than pmlogger can, and adds the groups to the plan.
func (r *run) planGroups(inv *recording.Inventory) error {
	selection := recording.Select(*r.Recording.Choice, r.To.roots(), inv)
	r.Recording.selection = selection
	if err := selection.CheckSize(r.Recording.others, r.maxLoggedMetrics()); err != nil {
		return err
	}
	return r.setGroups(selection.Groups(r.Name))
}

// planNoRecording plans to delete the agent's groups, if it has any.
func (p *planner) planNoRecording() error {
	if len(filesWithPrefix(p.groupsDir(), recording.ChoiceFile(p.Name))) > 0 {
		p.Recording = new(recordingPlan)
	}
	return p.setGroups(nil)
}

// setGroups plans to have just these groups for the agent. The one with the choice goes last.
func (r *run) setGroups(groups map[string][]byte) (err error) {
	contents := map[string]edit.Content{}
	for _, path := range filesWithPrefix(r.groupsDir(), recording.ChoiceFile(r.Name)) {
		contents[path] = edit.Content{}
	}
	for name, text := range groups {
		contents[filepath.Join(r.groupsDir(), name)] = edit.Text(string(text))
	}
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(contents))) {
		err = errors.Join(err, r.Changes.Set(path, contents[path]))
	}
	return err
}

// othersRecorded returns the most metrics of other agents that any pmlogger records.
func (s *Site) othersRecorded(ctx context.Context, agent *Agent) (most int) {
	loggers, _ := pmlogger.Find(s.get) // What cannot be read counts as empty.
	for _, l := range loggers {
		names, _ := l.Recorded(ctx)
		most = max(most, len(slices.DeleteFunc(names, agent.names().Overlaps)))
	}
	return most
}

// maxLoggedMetrics allows for a pmcd whose -L has changed the largest size of a request.
func (s *Site) maxLoggedMetrics() int {
	const usualSize, bytesPerMetric = 65536, 4
	size, err := strconv.Atoi(strings.TrimSpace(proc.Option(proc.FindPMCD(s.get).Args(), "-L")))
	if err != nil {
		return check.MaxLoggedMetrics
	}
	return check.MaxLoggedMetrics + (size-usualSize)/bytesPerMetric
}
