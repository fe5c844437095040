package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

var errInterrupted = errors.New("interrupted")

// Install installs or upgrades a, whose Domain is its built-in one; a domain
// other than 0 overrides that. It succeeds only once pmcd serves the agent's
// metrics, and otherwise leaves the site as it found it.
func (s *Site) Install(ctx context.Context, a agentdir.Agent, domain int, o Options) error {
	if err := agentdir.CheckName(a.Name); err != nil {
		return fmt.Errorf("%w\nGive it another with --name", err)
	}
	return s.locked(ctx, o, func(*plan) error {
		return s.planAndApply(ctx, a.Name, o, func(p *planner) error { return p.planInstall(ctx, a, domain) })
	})
}

// Remove undoes an install. Files that pmdactl did not write stay.
func (s *Site) Remove(ctx context.Context, name string, o Options) error {
	return s.locked(ctx, o, func(finished *plan) error {
		if finished != nil && finished.Removal && finished.Name == name {
			return nil
		}
		return s.planAndApply(ctx, name, o, func(p *planner) error { return p.planRemove(ctx) })
	})
}

// Restart has pmcd start an agent again, and waits for its values. Unless o.Force is
// set, one that pmdactl has installed must first pass a trial run while the old process serves.
func (s *Site) Restart(ctx context.Context, name string, o Options) error {
	return s.locked(ctx, o, func(*plan) error {
		return s.planAndApply(ctx, name, o, func(p *planner) error { return p.planRestart(ctx) })
	})
}

func (p *planner) planRestart(ctx context.Context) error {
	switch {
	case p.From == nil:
		return p.NotInstalled(p.Name)
	case len(p.From.Command) == 0 || p.From.Domain == rootDomain || p.From.Kind == pmcdconf.DSO:
		return fmt.Errorf("pmcd cannot start %s by itself: %s\nRestart the service that it is a part of", p.Name, p.conf.Line(p.Name))
	}
	p.To, p.Restarts = p.From, true
	if a, ours := p.installed(); ours && !p.Force {
		if err := p.compareMetrics(ctx, a); err != nil {
			return err
		}
	}
	if p.Metrics != nil {
		p.Metrics.AllowChanges = true // Once the old process has gone, no rollback brings its metrics back.
	}
	return errors.Join(p.setLine(p.conf.Line(p.Name)), p.planRecording(ctx, nil))
}

// Recover finishes or rolls back a run that was killed, if there is one. Every
// change does so too; call it before reading what is installed.
func (s *Site) Recover(ctx context.Context, o Options) error {
	if o.DryRun || !s.Unfinished() {
		return nil
	}
	return s.locked(ctx, o, func(*plan) error { return nil })
}

// locked calls f under PCP's lock, with the plan of any killed run that it has just finished. A dry run needs no lock.
func (s *Site) locked(ctx context.Context, o Options, f func(finished *plan) error) error {
	if o.DryRun {
		if s.Unfinished() {
			o.warnf("an install or removal is unfinished. A real run would first finish it or roll it back.")
		}
		return f(nil)
	}
	if err := s.CheckWritable(); err != nil {
		return err
	}
	unlock, err := s.lock(ctx, o)
	if err != nil {
		return err
	}
	defer unlock()
	finished, err := s.resume(ctx, o)
	if err != nil {
		return err
	}
	return f(finished)
}

// planAndApply has a plan made for the named agent, and carries it out or, in a dry run, shows it.
func (s *Site) planAndApply(ctx context.Context, name string, o Options, makePlan func(*planner) error) error {
	p, err := s.newPlanner(name, o)
	if err == nil {
		err = makePlan(p)
	}
	if err != nil {
		return err
	}
	if o.DryRun {
		for _, c := range p.Changes {
			fmt.Fprint(o.Out, c)
		}
		err := p.previewLoggers(ctx)
		o.printf("Dry run: nothing was changed.")
		return err
	}
	defer p.close()
	if err := p.connect(ctx); errors.Is(err, ErrNoPMCD) && !p.Removal && !p.Restarts {
		return fmt.Errorf("%w; or change only the files, with --offline", err)
	} else if err != nil && (p.Restarts || !errors.Is(err, ErrNoPMCD)) {
		return err
	}
	logs := s.markLogs(p.pmcd, cmp.Or(p.To, p.From))
	err = p.do(ctx, append(p.changeSteps(), p.finishSteps()...))
	if err == nil {
		p.report()
		return p.recordingErr
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	failure := fmt.Errorf("%s: %w%s", p.Name, err, logs.since())
	if err := p.rollBack(context.WithoutCancel(ctx)); p.Restarts && !s.Unfinished() {
		return fmt.Errorf("%w\nOnce that is put right, restart it again", failure)
	} else if err != nil {
		return fmt.Errorf("%w\nUndoing the changes was not enough: %w\nSee how things stand with: pmdactl status", failure, err)
	}
	return fmt.Errorf("%w\nAll changes were undone", failure)
}

// report says what a run has done.
func (r *run) report() {
	switch {
	case r.Removal && r.To != nil:
		r.printf("Removed %s, and restored the agent that it had replaced.", r.Name)
	case r.Removal:
		r.printf("Removed %s.", r.Name)
	case r.Restarts:
		r.printf("Restarted %s.", r.Name)
	case r.From != nil:
		r.printf("Upgraded %s: domain %d, %s.", r.Name, r.To.Domain, r.To.Channel())
	default:
		r.printf("Installed %s: domain %d, %s.", r.Name, r.To.Domain, r.To.Channel())
	}
	if r.Removal && edit.Exists(r.rulesPath(r.Name)) {
		r.printf("%s stays, as archives need it.", r.rulesPath(r.Name))
	}
	switch {
	case r.pmcd == nil:
		r.printf("Only the files were changed. They take effect when pmcd next starts.")
	case !r.Removal:
		for _, fault := range r.fetched.Faults[:min(3, len(r.fetched.Faults))] {
			r.warnf("%s: %v", fault.Name, fault.Err)
		}
		r.printf("Fetched %s of %s through pmcd. See them with: pminfo -f %s",
			view.Plural(r.fetched.Values, "value"), view.Plural(r.fetched.Metrics, "metric"), agentdir.Join(pmns.Tops(r.To.Leaves)))
	}
	r.printNotes()
}

func (r *run) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *run) printNotes() {
	for _, note := range r.notes {
		r.printf("%s", note)
	}
}
