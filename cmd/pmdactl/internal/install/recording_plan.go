package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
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
	// Choice overrides, field by field, what was chosen before.
	recording.Choice
}

// A recordingPlan is a plan's effect on what pmloggers record.
type recordingPlan struct {
	Choice   *recording.Choice `json:"choice,omitempty"` // nil to end the recording
	Asked    bool              `json:"asked,omitempty"`  // by this command, and not just kept from the last
	Required bool              `json:"required,omitempty"`
}

func (s *Site) groupPath(file string) string {
	return filepath.Join(recording.Dir(s.get("PCP_VAR_DIR")), file)
}

// planRecording plans the agent's pmlogconf groups. inv is nil if there was no trial run.
func (p *planner) planRecording(ctx context.Context, inv *recording.Inventory, request RecordRequest) error {
	path := p.groupPath(recording.FileNames(p.Name)[0])
	old, err := readContent(path)
	if err != nil || request.Off {
		return errors.Join(err, p.planNoRecording())
	}
	if !old.exists() && !request.On {
		return nil
	}
	var choice recording.Choice
	if old.exists() {
		if choice, err = recording.ParseChoice(old.Data); err != nil {
			return fmt.Errorf("%s: %w\nDelete it, and install with --record", path, err)
		}
	}
	choice.Interval = cmp.Or(request.Interval, choice.Interval)
	if len(request.Subtrees) > 0 {
		choice.Subtrees = request.Subtrees
	}
	p.Recording = &recordingPlan{Choice: &choice, Asked: request.On, Required: request.On && !request.Optional}
	selection, err := p.selectMetrics(ctx, &p.plan, inv)
	if err != nil {
		return err
	}
	// Both files are in the plan even if they do not change, as the running agent may yet change them.
	for _, group := range selection.Groups(p.Name) {
		path := p.groupPath(group.Name)
		before, readErr := readContent(path)
		if err := errors.Join(readErr, p.Changes.set(path, groupContent(group))); err != nil {
			return err
		}
		if !slices.ContainsFunc(p.Changes, func(c change) bool { return c.Path == path }) {
			p.Changes = append(p.Changes, change{path, before, before})
		}
	}
	return nil
}

func groupContent(group recording.File) content {
	if group.Text == nil {
		return content{}
	}
	return textFile(string(group.Text))
}

// planNoRecording plans to delete the agent's groups, if it has any.
func (p *planner) planNoRecording() (err error) {
	for _, file := range recording.FileNames(p.Name) {
		if path := p.groupPath(file); exists(path) {
			p.Recording = new(recordingPlan)
			err = errors.Join(err, p.Changes.set(path, content{}))
		}
	}
	return err
}

// selectMetrics works out what to record, and refuses more than pmlogger can.
func (s *Site) selectMetrics(ctx context.Context, p *plan, inv *recording.Inventory) (*recording.Selection, error) {
	selection, err := recording.Select(*p.Recording.Choice, pmns.Tops(p.To.Leaves), inv)
	if err != nil {
		return nil, err
	}
	return selection, selection.CheckSize(s.othersRecorded(ctx, p), s.maxLoggedMetrics())
}

// othersRecorded returns the most metrics of other agents that any pmlogger records.
func (s *Site) othersRecorded(ctx context.Context, p *plan) (most int) {
	loggers, _ := pmlogger.Find(s.get) // What cannot be read counts as empty.
	ours := p.To.names()
	for _, l := range loggers {
		metrics, _ := l.Metrics(ctx)
		count := 0
		for name := range metrics {
			if !ours.overlaps(name) {
				count++
			}
		}
		most = max(most, count)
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
