package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

// A RecordState says whether metrics are in a running pmlogger's archive.
type RecordState string

// The states. It is unknown if some archive cannot be read.
const (
	Recorded      RecordState = "yes"
	NotRecorded   RecordState = "no"
	MaybeRecorded RecordState = "unknown"
)

// RecordedNames are the metrics in the running pmloggers' archives.
type RecordedNames struct {
	names      pmns.Set
	incomplete bool
}

// Recorded reads the archives of the running pmloggers.
func (s *Site) Recorded(ctx context.Context) RecordedNames {
	loggers, err := pmlogger.Find(s.get)
	var all []string
	for _, l := range loggers {
		names, readErr := l.Recorded(ctx)
		all, err = append(all, names...), errors.Join(err, readErr)
	}
	return RecordedNames{pmns.NewSet(all...), err != nil}
}

// State says whether any metric at or below the names is recorded.
func (r RecordedNames) State(names ...string) RecordState {
	switch {
	case slices.ContainsFunc(names, r.names.Overlaps):
		return Recorded
	case r.incomplete:
		return MaybeRecorded
	}
	return NotRecorded
}

// A Recording is one subtree that pmdactl has pmlogger record.
type Recording struct {
	Name, Agent string
	Interval    time.Duration
	Metrics     int
	recording.Cost
	State RecordState // set only by [Site.Recordings]
}

func (r Recording) String() string {
	return fmt.Sprintf("%s every %v: %s, %s a sample, about %s MB a day.", r.Name, r.Interval, view.Plural(r.Metrics, "metric"), view.Plural(r.Values, "value"), r.Size())
}

func (s *Site) recordings(ctx context.Context, d *PMCD, agent string, selection *recording.Selection) (list []Recording, err error) {
	usual := cmp.Or(pmlogger.DefaultInterval(s.get), recording.UsualInterval)
	costs, err := selection.Costs(ctx, d.Client, usual)
	for i, cost := range costs {
		p := selection.Parts[i]
		list = append(list, Recording{Name: p.Name, Agent: agent, Interval: cmp.Or(p.Interval, usual), Metrics: len(p.Metrics) + len(p.Once), Cost: cost})
	}
	return list, err
}

// Recordings lists all that pmdactl has pmlogger record.
func (s *Site) Recordings(ctx context.Context) (all []Recording, err error) {
	agents, err := s.Agents()
	if err != nil {
		return nil, err
	}
	d, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	archived := s.Recorded(ctx)
	for _, agent := range agents {
		list, listErr := s.recordingsOf(ctx, d, agent)
		for _, r := range list {
			r.State = archived.State(r.Name)
			all = append(all, r)
		}
		err = errors.Join(err, listErr)
	}
	return all, err
}

func (s *Site) recordingsOf(ctx context.Context, d *PMCD, agent *Agent) ([]Recording, error) {
	choice, err := s.readChoice(agent.Name)
	if choice == nil {
		return nil, err
	}
	inv, err := d.inventory(ctx, agent)
	if err != nil {
		return nil, err
	}
	return s.recordings(ctx, d, agent.Name, recording.Select(*choice, agent.roots(), inv))
}
