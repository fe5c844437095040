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
		p, err := s.planInstall(ctx, a, domain, o)
		if err != nil {
			return err
		}
		return s.apply(ctx, p, o)
	})
}

// Remove undoes an install. Files that pmdactl did not write stay.
func (s *Site) Remove(ctx context.Context, name string, o Options) error {
	return s.locked(ctx, o, func(finished *plan) error {
		if finished != nil && finished.Removal && finished.Name == name {
			return nil
		}
		p, err := s.planRemove(ctx, name, o)
		if err != nil {
			return err
		}
		return s.apply(ctx, p, o)
	})
}

// Restart has pmcd start an agent again, and waits for its values. Unless o.Force is
// set, one that pmdactl has installed must first pass a trial run while the old process serves.
func (s *Site) Restart(ctx context.Context, name string, o Options) error {
	return s.locked(ctx, o, func(*plan) error {
		p, err := s.newPlanner(name)
		switch {
		case err != nil:
			return err
		case p.From == nil:
			return s.NotInstalled(name)
		case len(p.From.Command) == 0 || p.From.Domain == rootDomain || p.From.Kind == pmcdconf.DSO:
			return fmt.Errorf("pmcd cannot start %s by itself: %s\nRestart the service that it is a part of", name, p.conf.Line(name))
		}
		p.To, p.Restarts = p.From, true
		if a, ours := p.installed(); ours && !o.Force {
			if err := p.compareMetrics(ctx, a, o); err != nil {
				return err
			}
		}
		if p.Metrics != nil {
			p.Metrics.AllowChanges = true // Once the old process has gone, no rollback brings its metrics back.
		}
		if err := errors.Join(p.setLine(p.conf.Line(name)), p.planRecording(ctx, nil, RecordRequest{})); err != nil {
			return err
		}
		return s.apply(ctx, &p.plan, o)
	})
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
			o.printf("Warning: an install or removal is unfinished. A real run would first finish it or roll it back.")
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

// apply carries out a plan or, in a dry run, shows it.
func (s *Site) apply(ctx context.Context, p *plan, o Options) error {
	for _, warning := range p.warnings {
		o.printf("Warning: %s", warning)
	}
	r := &run{Site: s, plan: p, Options: o}
	if o.DryRun {
		for _, c := range p.Changes {
			fmt.Fprint(o.Out, c)
		}
		err := r.previewLoggers(ctx)
		o.printf("Dry run: nothing was changed.")
		return err
	}
	defer r.close()
	if err := r.connect(ctx); errors.Is(err, ErrNoPMCD) && !p.Removal && !p.Restarts {
		return fmt.Errorf("%w; or change only the files, with --offline", err)
	} else if err != nil && (p.Restarts || !errors.Is(err, ErrNoPMCD)) {
		return err
	}
	logs := s.markLogs(r.pmcd, cmp.Or(p.To, p.From))
	err := r.do(ctx, append(r.changeSteps(), r.finishSteps()...))
	if err == nil {
		r.report()
		return r.recordingErr
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	failure := fmt.Errorf("%s: %w%s", p.Name, err, logs.since())
	if err := r.rollBack(context.WithoutCancel(ctx)); p.Restarts && !s.Unfinished() {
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
			r.printf("Warning: %s: %v", fault.Name, fault.Err)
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
