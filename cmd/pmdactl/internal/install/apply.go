package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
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
		p, err := s.planRemove(name, o.Force)
		if err != nil {
			return err
		}
		return s.apply(ctx, p, o)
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
	logs := s.markLogs(r.pmcd, p)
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
