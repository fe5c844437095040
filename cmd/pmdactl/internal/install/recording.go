package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/refresh"
)

// errUnmanaged means that PCP would not regenerate a logger's configuration, and so neither do we.
var errUnmanaged = errors.New("pmlogconf does not manage its configuration")

// A configError means that a logger's configuration lacks the selection.
type configError struct{ error }

func (e configError) Unwrap() error { return e.error }

// loggerContext allows for a pmlogger that takes most of a minute to start on as many metrics as it can.
func (r *run) loggerContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(r.Timeout, 3*time.Minute))
}

// writeGroups writes the groups again, for the metrics that the running agent has.
func (r *run) writeGroups(ctx context.Context) error {
	if r.pmcd == nil || r.Recording == nil || r.Recording.Choice == nil {
		return nil
	}
	inv, err := recording.NewInventory(ctx, r.pmcd.Client, r.described)
	if err != nil {
		return err
	}
	return r.amend(ctx, func() error {
		return errors.Join(r.planGroups(inv), r.Recording.selection.CheckNames(r.Recording.named))
	})
}

// checkRecording has the pmloggers take up the groups, and notes whether they record
// the agent. It never fails the run, as the agent works and the loggers have seen it.
func (r *run) checkRecording(ctx context.Context) error {
	plan := r.Recording
	chosenNow := r.pmcd != nil && plan != nil && plan.Asked && plan.selection != nil
	if chosenNow {
		_ = r.showCost(ctx, plan.selection, true) // The recording does not depend on its estimate.
	}
	switch {
	case plan != nil && plan.Choice == nil:
		plan.selection = new(recording.Selection)
		fallthrough
	case plan != nil && plan.selection != nil && (plan.Asked || !plan.Choice.IsNothing()):
		if err := r.applyRecording(ctx); err != nil && plan.Required {
			r.recordingErr = fmt.Errorf("%s is installed, but is not being recorded\n%w", r.Name, err)
		} else if err != nil {
			r.notef("Warning: %s is not being recorded as chosen\n%v", r.Name, err)
		}
	case r.Removal:
	case plan != nil && !plan.Choice.IsNothing():
		r.notef("%s will be recorded from pmlogger's next start.", r.Name)
	case r.pmcd != nil && r.Recorded(ctx).State(pmns.Names(r.To.Leaves)...) == Recorded:
		r.notef("%s is being recorded by pmlogger.", r.Name)
	default:
		r.notef("%s is not being recorded. To have it in the host's archives, run: pmdactl record %s", r.Name, strings.Join(r.To.roots(), " "))
	}
	if chosenNow {
		r.noteCaveats(ctx, plan.selection)
	}
	return nil
}

// applyRecording brings each pmlogger into line with the groups. It returns an error if none
// does so, and then takes the groups back if they are what pmlogger would not start on.
func (r *run) applyRecording(ctx context.Context) error {
	selection := r.Recording.selection
	loggers, err := r.loggersToConfigure(ctx)
	if err != nil {
		return err
	}
	var failures []error
	applied := false
	for _, l := range loggers {
		count, err := r.applyTo(ctx, l)
		switch {
		case errors.Is(err, pmlogger.ErrUnusable) && l.Primary && !r.Removal:
			groups := slices.DeleteFunc(slices.Clone(r.Changes), func(c edit.Change) bool { return filepath.Dir(c.Path) != r.groupsDir() })
			return errors.Join(fmt.Errorf("%w\nThe change of recording was undone", err), groups.Reversed().Apply())
		case errors.Is(err, errUnmanaged) && (!l.Primary || len(selection.Parts) == 0): // Somebody runs it for a purpose of their own.
		case errors.As(err, new(configError)) && len(selection.Parts) > 0:
			failures = append(failures, fmt.Errorf("%v: %w\nAdd this to its configuration, ahead of any [access], and restart it:\n%s", l, err, selection.Statements()))
		case err != nil:
			failures = append(failures, fmt.Errorf("%v: %w", l, err))
		case l.PID != 0 && len(selection.Parts) > 0:
			applied = true
			r.notef("%v is recording %s of %s in %s", l, view.Plural(count, "metric"), r.Name, l.Archive)
		}
	}
	switch {
	case len(failures) > 0 && !applied:
		return errors.Join(failures...)
	case len(selection.Parts) == 0:
		r.notef("%s is no longer recorded.", r.Name)
	case r.pmcd == nil:
		r.notef("%s will be recorded from pmlogger's next start.", r.Name)
	case !applied:
		r.notef("The host's pmlogger is not running, so %s is not being recorded. It will be once that starts (systemctl start pmlogger).", r.Name)
	}
	for _, failure := range failures {
		r.notef("Warning: %s is not being recorded by %v", r.Name, failure)
	}
	return nil
}

// loggersToConfigure returns the running pmloggers, and the host's own even if it
// is stopped, since a host can tell PCP not to run pmlogconf when it starts that.
func (r *run) loggersToConfigure(ctx context.Context) (loggers []*pmlogger.Logger, err error) {
	if r.pmcd != nil {
		// On a first boot, pmlogger may have read the groups just before they were written.
		announce := sync.OnceFunc(func() { r.printf("Waiting for PCP to start pmlogger.") })
		limited, cancel := r.loggerContext(ctx)
		defer cancel()
		retry.Until(limited, time.Hour, func() bool {
			starting := pmlogger.Starting(r.get)
			if loggers, err = pmlogger.Find(r.get); !starting || len(loggers) > 0 && loggers[0].Primary {
				return true
			}
			announce()
			return false
		})
	}
	if len(loggers) == 0 || !loggers[0].Primary {
		if l, err := pmlogger.Stopped(r.get); err == nil && !slices.ContainsFunc(loggers, func(other *pmlogger.Logger) bool { return other.Config == l.Config }) {
			loggers = slices.Insert(loggers, 0, l)
		}
	}
	return loggers, err
}

// applyTo returns how many of the selected metrics are in the logger's archive, once that has begun on the selection.
func (r *run) applyTo(ctx context.Context, l *pmlogger.Logger) (int, error) {
	ctx, cancel := r.loggerContext(ctx)
	defer cancel()
	metrics := r.Recording.selection.Metrics()
	changed, err := r.configure(ctx, l)
	count := 0
	if l.PID != 0 && !changed {
		count, _ = countRecorded(ctx, l, metrics) // If the archive cannot be read, the last step says so.
	}
	switch {
	case errors.Is(err, errUnmanaged) && count > 0 && count == len(metrics):
		return count, nil
	case err != nil:
		return 0, configError{err}
	case l.PID == 0 || r.Removal: // After a removal it has been moved, or has nothing else to record, or never had the agent.
		return 0, nil
	case changed:
		err = l.Move(ctx)
	case l.Outdated() || count < len(metrics) && !slices.Contains(r.moved, l.PID): // A run may have been killed before it moved the logger.
		if err = l.CheckConfig(ctx); err == nil {
			err = l.Move(ctx)
		}
	}
	if err != nil {
		return 0, err
	}
	return awaitRecorded(ctx, l, metrics)
}

// configure puts the selection in the logger's configuration, and reports whether that changed it.
// The logger must be PCP's user's, who may own its files. Any other user, root above
// all, could be led astray by a link there.
func (r *run) configure(ctx context.Context, l *pmlogger.Logger) (changed bool, err error) {
	uid, err := account.UID(r.get("PCP_USER"))
	if err != nil {
		return false, err
	}
	if l.Config == "" || l.UID() != uid {
		return false, errUnmanaged
	}
	before, err := l.ConfigText(ctx)
	if err != nil {
		return false, err
	}
	after, managed := r.Recording.selection.Configure(before, r.Name)
	switch {
	case !managed:
		return false, errUnmanaged
	case after == before:
		return false, nil
	}
	defer edit.Checkpoint("configure the recording")
	return true, l.SetConfig(ctx, after, r.pmcd != nil && !r.Removal)
}

func countRecorded(ctx context.Context, l *pmlogger.Logger, metrics []string) (int, error) {
	names, err := l.Recorded(ctx)
	archived := pmns.NewSet(names...)
	return len(slices.DeleteFunc(slices.Clone(metrics), func(name string) bool { return !archived.Covers(name) })), err
}

// awaitRecorded waits until the logger's archive has the metrics, and returns how many it has. Thousands
// take their time. It settles for some if no more come, as pmlogger leaves out what the agent cannot describe.
func awaitRecorded(ctx context.Context, l *pmlogger.Logger, metrics []string) (count int, err error) {
	const timeout, settling = 30 * time.Second, 2 * time.Second // pmlogger makes its first records as soon as it has started.
	lastChange := time.Now()
	for range (refresh.Backoff{Shortest: 10 * time.Millisecond, Longest: time.Second}).Tries(ctx) {
		before := count
		if count, err = countRecorded(ctx, l, metrics); count != before {
			lastChange = time.Now()
		}
		if exited := l.CheckRunning(); exited != nil || err == nil && (count == len(metrics) || count > 0 && time.Since(lastChange) > settling) {
			return count, exited
		}
		if time.Since(lastChange) > timeout {
			break
		}
	}
	return count, errors.Join(fmt.Errorf("only %d of the metrics have reached its archive %s", count, l.Archive), err)
}

// noteCaveats says what an operator who has just chosen a recording would not expect of it.
func (r *run) noteCaveats(ctx context.Context, selection *recording.Selection) {
	if i := slices.IndexFunc(selection.Parts, func(p recording.Part) bool { return len(p.Split) > 0 }); i >= 0 {
		note := "%s is recorded part by part, so a name that appears later directly below it waits for the next record, restart or install."
		if len(selection.Parts[i].Once) > 0 {
			note += " To record its discrete metrics at the interval instead, name '%[1]s.*'."
		}
		r.notef(note, selection.Parts[i].Split[0])
	}
	for _, p := range selection.Parts {
		if selection.Lacks(p.Name) {
			r.notef("%s has no metrics yet. %s", p.Name, selection.Nearest(p.Name))
		}
	}
	r.notes = append(r.notes, r.pmcd.unboundServices(ctx, selection)...)
}
