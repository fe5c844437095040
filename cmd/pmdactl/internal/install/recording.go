package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// minLoggerTimeout is for each pmlogger, which takes most of a minute to start on as many metrics as it can.
const minLoggerTimeout = 3 * time.Minute

// A recordingRun is what a run has done about recording so far.
type recordingRun struct {
	selection *recording.Selection // nil unless the agent is to be recorded
	loggers   []*recorder
	report    []string
	err       error // why the agent is not recorded, though it was asked to be
}

// A recorder is a pmlogger that the run has tried to reconfigure.
type recorder struct {
	*pmlogger.Logger
	moved   bool // releasing it has it read its configuration again
	changed bool // its configuration
	err     error
}

// configureRecording writes the groups for the metrics that the running agent
// has, and regenerates the pmloggers' configurations from them.
func (r *run) configureRecording(ctx context.Context) error {
	if r.Recording == nil || r.Offline {
		return nil
	}
	if r.Recording.Choice != nil {
		if r.pmcd == nil {
			return nil
		}
		if err := r.writeGroups(ctx); err != nil {
			return err
		}
	}
	loggers, err := pmlogger.Find(r.get)
	if err != nil {
		return err
	}
	for _, l := range r.held { // Find does not see one that is between two archives.
		r.recording.loggers = append(r.recording.loggers, &recorder{Logger: l.Logger, moved: l.moves && l.CheckMovable() == nil})
		loggers = slices.DeleteFunc(loggers, func(found *pmlogger.Logger) bool { return found.PID == l.PID })
	}
	for _, l := range loggers {
		r.recording.loggers = append(r.recording.loggers, &recorder{Logger: l})
	}
	for _, l := range r.recording.loggers {
		limited, cancel := r.loggerContext(ctx)
		l.changed, l.err = recording.Reconfigure(limited, l.Logger, r.get("PCP_USER"))
		cancel()
	}
	return nil
}

func (r *run) loggerContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(r.Timeout, minLoggerTimeout))
}

func (r *run) writeGroups(ctx context.Context) error {
	var metrics []pmcd.Metric
	for _, top := range pmns.Tops(r.To.Leaves) {
		below, err := r.pmcd.Metrics(ctx, top)
		if err != nil {
			return err
		}
		metrics = append(metrics, below...)
	}
	inv, err := recording.NewInventory(ctx, r.pmcd.Client, metrics)
	if err != nil {
		return err
	}
	selection, err := r.selectMetrics(ctx, r.plan, inv)
	if err != nil {
		return err
	}
	if r.Recording.Required && len(selection.Empty) > 0 {
		return fmt.Errorf("it has no metric at or below %s\nTo record what appears there later, write %[1]s.*", selection.Empty[0])
	}
	r.recording.selection = selection
	for _, group := range selection.Groups(r.Name) {
		if err := (change{Path: r.groupPath(group.Name), After: groupContent(group)}).apply(); err != nil {
			return err
		}
	}
	return nil
}

// checkRecording has the pmloggers take up their configurations, and finds out
// from their archives whether they record the agent. It never fails the run, as
// the agent works and the loggers have seen it.
func (r *run) checkRecording(ctx context.Context) error {
	switch {
	case r.recording.selection != nil:
		r.startRecording(ctx)
	case r.Recording != nil && r.Recording.Choice == nil:
		r.endRecording(ctx)
	case r.Recording != nil:
		r.recording.say("%s will be recorded from pmlogger's next start.", r.Name)
	case r.Removal:
	case r.pmcd != nil && r.recordedDomains(ctx).has(r.To.Domain) == Recorded:
		r.recording.say("%s is being recorded by pmlogger.", r.Name)
	default:
		r.recording.say("%s is not being recorded. To have it in the host's archives, install it with --record.", r.Name)
	}
	return nil
}

func (rr *recordingRun) say(format string, args ...any) {
	rr.report = append(rr.report, fmt.Sprintf(format, args...))
}

func (r *run) startRecording(ctx context.Context) {
	rr, recorded := &r.recording, false
	var failures []string
	for _, l := range rr.loggers {
		unmanaged := errors.Is(l.err, recording.ErrUnmanaged)
		if unmanaged && !l.Primary {
			continue // Somebody runs it for a purpose of their own.
		}
		n, err := r.startRecorder(ctx, l)
		switch {
		case err == nil:
			recorded = true
			rr.say("%v is recording %s of %s in %s", l, count(n, "metric"), r.Name, l.Archive)
		case unmanaged:
			failures = append(failures, fmt.Sprintf("%v: %v. Add this to its configuration, and restart it:\n%s", l, err, strings.TrimSpace(rr.selection.Statements())))
		default:
			failures = append(failures, fmt.Sprintf("%v: %v", l, err))
		}
	}
	if split := rr.selection.Split; len(split) > 0 && r.Recording.Asked {
		rr.say("Discrete metrics are recorded once. So a name that appears later directly below %s is left out until the next install; to avoid that, use --record-metrics '%[1]s.*'.", split[0])
	}
	switch {
	case !recorded && len(failures) == 0:
		rr.say("The host's pmlogger is not running, so %s is not being recorded. It will be once that starts (systemctl start pmlogger).", r.Name)
	case !recorded && r.Recording.Required:
		rr.err = fmt.Errorf("%s is installed, but is not being recorded\n%s", r.Name, strings.Join(failures, "\n"))
	default:
		for _, failure := range failures {
			rr.say("Warning: %s is not being recorded by %s", r.Name, failure)
		}
	}
}

// startRecorder returns how many of the selected metrics are in the logger's archive.
func (r *run) startRecorder(ctx context.Context, l *recorder) (int, error) {
	ctx, cancel := r.loggerContext(ctx)
	defer cancel()
	selection := r.recording.selection
	n, _ := selection.Count(ctx, l.Logger) // If the archive cannot be read, Prove says so.
	switch {
	case errors.Is(l.err, recording.ErrUnmanaged) && n > 0:
		return n, nil
	case l.err != nil:
		return 0, l.err
	// A run that was killed may have changed the configuration, and not moved the logger.
	case !l.moved && (l.changed || r.resumed || n < len(selection.Metrics)):
		if err := recording.Reload(ctx, l.Logger); err != nil {
			return 0, err
		}
	}
	return selection.Prove(ctx, l.Logger)
}

func (r *run) endRecording(ctx context.Context) {
	for _, l := range r.recording.loggers {
		err := l.err
		// After a removal, a logger that was not moved has nothing else to record, or never had the agent.
		if err == nil && !l.moved && !r.Removal && (l.changed || r.resumed) {
			limited, cancel := r.loggerContext(ctx)
			err = recording.Reload(limited, l.Logger)
			cancel()
		}
		if err != nil && !errors.Is(err, recording.ErrUnmanaged) {
			r.recording.say("Warning: %v keeps its old configuration until its next start: %v", l, err)
		}
	}
	r.recording.say("%s is no longer recorded.", r.Name)
}

// A RecordState says whether an agent's metrics are in a running pmlogger's archive.
type RecordState string

// The states. It is unknown if some archive cannot be read.
const (
	Recorded      RecordState = "yes"
	NotRecorded   RecordState = "no"
	MaybeRecorded RecordState = "unknown"
)

// A domainSet has the domains that are in the running pmloggers' archives.
type domainSet struct {
	domains    map[int]bool
	incomplete bool
}

func (s *Site) recordedDomains(ctx context.Context) domainSet {
	loggers, err := pmlogger.Find(s.get)
	set := domainSet{domains: map[int]bool{}, incomplete: err != nil}
	for _, l := range loggers {
		metrics, err := l.Metrics(ctx)
		set.incomplete = set.incomplete || err != nil
		for _, id := range metrics {
			set.domains[id.Domain()] = true
		}
	}
	return set
}

func (set domainSet) has(domain int) RecordState {
	switch {
	case set.domains[domain]:
		return Recorded
	case set.incomplete:
		return MaybeRecorded
	}
	return NotRecorded
}
