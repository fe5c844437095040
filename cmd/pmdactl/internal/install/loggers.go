package install

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
)

// When any agent starts, pmlogger looks up all that it records again, and exits
// if a metric is gone or has changed. So each logger that records the departing
// agent is stopped while a run lasts. If the plan affects its metrics, it goes
// on in a new archive.

// A logger is a local pmlogger that records the departing agent.
type logger struct {
	*pmlogger.Logger
	moves bool // the plan affects its metrics
	hold  *pmlogger.Held
}

// affectedNames returns the metrics and subtrees that may be gone or different after the plan.
func (p *plan) affectedNames() nameSet {
	if m := p.Metrics; m != nil && m.Compared {
		return newNameSet(slices.Concat(m.Changed, m.Removed, m.Unseen))
	}
	return p.From.names()
}

func (c *configured) names() nameSet {
	var names []string
	for _, l := range c.Leaves {
		names = append(names, l.Name)
	}
	return newNameSet(names)
}

func (r *run) findLoggers(ctx context.Context) ([]*logger, error) {
	if r.From == nil || r.keepsService() {
		return nil, nil
	}
	all, err := pmlogger.Find(r.get)
	served, affected := r.From.names(), r.affectedNames()
	var loggers []*logger
	for _, l := range all {
		names, recordsOthers, err := r.recordedNames(ctx, l)
		if err != nil { // A needless new archive does less harm than an exit.
			loggers = append(loggers, &logger{Logger: l, moves: len(affected) > 0})
		} else if slices.ContainsFunc(names, served.overlaps) {
			// A logger that has nothing left to record would exit instead of beginning an archive.
			moves := slices.ContainsFunc(names, affected.overlaps) && (r.To != nil || recordsOthers)
			loggers = append(loggers, &logger{Logger: l, moves: moves})
		}
	}
	return loggers, err
}

var (
	configComment = regexp.MustCompile(`#.*`)
	configName    = regexp.MustCompile(`[A-Za-z][\w.]*`)
)

// recordedNames returns the metrics in a logger's archive and the words of its
// configuration. The archive lacks the agent if a killed run released the logger
// while that was absent. others reports whether it records any other agent.
func (r *run) recordedNames(ctx context.Context, l *pmlogger.Logger) (names []string, others bool, err error) {
	metrics, err := l.Metrics(ctx)
	config, _ := l.ConfigText(ctx) // Not every logger has such a file.
	names = configName.FindAllString(configComment.ReplaceAllString(config, ""), -1)
	for name, id := range metrics {
		names = append(names, name)
		inEveryArchive := strings.HasPrefix(name, "pmcd.pmlogger.") || name == "pmcd.pid" || name == "pmcd.seqnum"
		others = others || id.Domain() != r.From.Domain && !inEveryArchive
	}
	return names, others || l.Primary, err
}

// previewLoggers says, for a dry run, what the plan means for pmloggers.
func (r *run) previewLoggers(ctx context.Context) error {
	if r.Offline {
		return nil
	}
	loggers, err := r.findLoggers(ctx)
	for _, l := range slices.DeleteFunc(loggers, func(l *logger) bool { return !l.moves }) {
		if err := l.CheckMovable(); err != nil {
			r.printf("Warning: %v cannot be moved to a new archive, so it may exit: %v", l, err)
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
		hold := pmlogger.Pause
		if l.moves {
			hold = pmlogger.Hold
		}
		var err error
		if l.hold, err = hold(limited, l.Logger); err != nil {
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
	for _, l := range r.held {
		if !l.moves {
			r.warnOfLogger(l.hold.Release())
			continue
		}
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.Timeout)
		err := l.hold.Move(limited)
		cancel()
		if r.warnOfLogger(err); err == nil {
			r.printf("Moved %v to the new archive %s.", l, l.Archive)
		}
	}
	r.held = nil
	return nil
}

func (r *run) warnOfLogger(err error) {
	if err != nil {
		r.printf("Warning: %v\nIf it exits, start it again.", err)
	}
}
