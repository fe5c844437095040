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
	return s.change(ctx, o, func() (*plan, error) { return s.planInstall(ctx, a, domain, o) })
}

// change makes a plan and carries it out, under the lock.
func (s *Site) change(ctx context.Context, o Options, makePlan func() (*plan, error)) error {
	return s.locked(ctx, o, func() error {
		if _, err := s.resume(ctx, o); err != nil {
			return err
		}
		p, err := makePlan()
		if err != nil {
			return err
		}
		return s.apply(ctx, p, o)
	})
}

// Remove undoes an install. Files that pmdactl did not write stay.
func (s *Site) Remove(ctx context.Context, name string, o Options) error {
	return s.locked(ctx, o, func() error {
		finished, err := s.resume(ctx, o)
		if err != nil || finished != nil && finished.Removal && finished.Name == name {
			return err
		}
		p, err := s.planRemove(name, o.Force)
		if err != nil {
			return err
		}
		return s.apply(ctx, p, o)
	})
}

// Recover finishes or rolls back an install or removal that was killed, if there
// is one. Install and Remove do so too; call it before reading what is installed.
func (s *Site) Recover(ctx context.Context, o Options) error {
	if o.DryRun || !s.Unfinished() {
		return nil
	}
	return s.locked(ctx, o, func() error {
		_, err := s.resume(ctx, o)
		return err
	})
}

// locked calls f under PCP's lock. A dry run needs none.
func (s *Site) locked(ctx context.Context, o Options, f func() error) error {
	if o.DryRun {
		return f()
	}
	if err := s.CheckWritable(); err != nil {
		return err
	}
	unlock, err := s.lock(ctx, o)
	if err != nil {
		return err
	}
	defer unlock()
	return f()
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
	err := r.do(ctx, r.changeSteps())
	if err == nil {
		err = r.do(ctx, r.finishSteps())
	}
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
