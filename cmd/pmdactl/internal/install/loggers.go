package install

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// When any agent starts, pmlogger looks up all that it records again, and exits
// if a metric is gone or has changed. So each logger that records the departing
// agent is stopped while a run lasts. If the plan affects its metrics, it goes
// on in a new archive.

// A logger is a local pmlogger that records the departing agent.
type logger struct {
	*pmlogger.Logger
	records pmns.Set
	moves   bool // the plan affects its metrics
}

// affectedNames returns the metrics and subtrees that may be gone or different after the plan.
func (p *plan) affectedNames() pmns.Set {
	if m := p.Metrics; m != nil && m.Compared {
		return pmns.NewSet(slices.Concat(m.Changed, m.Removed, m.Unseen)...)
	}
	return p.From.names()
}

func (r *run) findLoggers(ctx context.Context) ([]logger, error) {
	if r.From == nil || r.keepsService() {
		return nil, nil
	}
	all, err := pmlogger.Find(r.get)
	served, affected := r.From.names(), r.affectedNames()
	isOthers := func(name string) bool {
		inEveryArchive := strings.HasPrefix(name, "pmcd.pmlogger.") || name == "pmcd.pid" || name == "pmcd.seqnum"
		return !inEveryArchive && !served.Overlaps(name)
	}
	var loggers []logger
	for _, l := range all {
		archived, err := l.Recorded(ctx)
		// The archive lacks the agent if a killed run released the logger while that was absent.
		configured, _ := l.Configured(ctx)                            // Not every logger has such a file.
		if names := slices.Concat(archived, configured); err != nil { // A needless new archive does less harm than an exit.
			loggers = append(loggers, logger{l, served, len(affected) > 0})
		} else if slices.ContainsFunc(names, served.Overlaps) {
			// A logger that has nothing left to record would exit instead of beginning an archive.
			goesOn := r.To != nil || l.Primary || slices.ContainsFunc(archived, isOthers)
			loggers = append(loggers, logger{l, pmns.NewSet(names...), goesOn && slices.ContainsFunc(names, affected.Overlaps)})
		}
	}
	return loggers, err
}

// previewLoggers says, for a dry run, what the plan means for pmloggers.
func (r *run) previewLoggers(ctx context.Context) error {
	if r.Offline {
		return nil
	}
	loggers, err := r.findLoggers(ctx)
	for _, l := range slices.DeleteFunc(loggers, func(l logger) bool { return !l.moves }) {
		if err := l.CheckMovable(); err != nil {
			r.warnf("%v cannot be moved to a new archive, so it may exit: %v", l, err)
		} else {
			r.printf("%v would be moved to a new archive.", l)
		}
	}
	return err
}

func (r *run) holdLoggers(ctx context.Context) error {
	if r.pmcd == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	loggers, err := r.findLoggers(limited)
	for _, l := range loggers {
		hold := l.Pause
		if l.moves {
			hold = l.Hold
		}
		if err := hold(limited); err != nil {
			r.warnOfLogger(err)
		} else {
			r.held = append(r.held, l)
		}
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	return err
}

// releaseLoggers lets the held loggers go on. It never fails, as a rollback
// would not help a logger that has seen the new agent.
func (r *run) releaseLoggers(ctx context.Context) error {
	limited, cancel := r.loggerContext(context.WithoutCancel(ctx))
	defer cancel()
	errs := make([]error, len(r.held))
	var releases sync.WaitGroup // One that is slow to start must not hold up the others.
	for i, l := range r.held {
		releases.Go(func() { errs[i] = l.Release(limited) })
	}
	releases.Wait()
	for i, l := range r.held {
		if r.warnOfLogger(errs[i]); errs[i] == nil && l.moves {
			r.moved = append(r.moved, l.PID)
			r.printf("Moved %v to the new archive %s.", l, l.Archive)
		}
	}
	r.held = nil
	return nil
}

func (r *run) warnOfLogger(err error) {
	if err != nil {
		r.warnf("%v\nIf it exits, start it again.", err)
	}
}
