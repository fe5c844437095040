package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// Install installs or upgrades a, whose Domain is its built-in one; a domain
// other than 0 overrides that. It succeeds only once pmcd serves the agent's
// metrics, and otherwise leaves the site as it found it.
func (s *Site) Install(ctx context.Context, a agentdir.Agent, domain int, o Options) error {
	if err := agentdir.CheckName(a.Name); err != nil {
		return fmt.Errorf("%w\nGive it another with --name", err)
	}
	return s.run(ctx, o, func() (*plan, error) { return s.planInstall(a, domain, o.Force) })
}

// Remove undoes an install. Files that pmdactl did not write stay.
func (s *Site) Remove(ctx context.Context, name string, o Options) error {
	return s.run(ctx, o, func() (*plan, error) { return s.planRemove(name, o.Force) })
}

func (s *Site) run(ctx context.Context, o Options, makePlan func() (*plan, error)) error {
	if !o.DryRun {
		if err := s.CheckWritable(); err != nil {
			return err
		}
		unlock, err := s.lock(ctx, o)
		if err != nil {
			return err
		}
		defer unlock()
	}
	p, err := makePlan()
	if err != nil {
		return err
	}
	for _, warning := range p.warnings {
		o.printf("Warning: %s", warning)
	}
	if o.DryRun {
		for _, c := range p.changes {
			fmt.Fprint(o.Out, c)
		}
		o.printf("Dry run: nothing was changed.")
		return nil
	}
	d, err := s.connect(ctx, p, o)
	if err != nil {
		return err
	}
	if d != nil {
		defer d.Close()
	}
	return s.carryOut(ctx, d, p, o)
}

// connect returns the pmcd to reload, or nil if only files are to change.
func (s *Site) connect(ctx context.Context, p *plan, o Options) (*daemon, error) {
	if o.Offline {
		return nil, nil
	}
	d, err := s.dial(ctx, o)
	switch {
	case errors.Is(err, errNoPMCD) && p.removal:
		return nil, nil
	case errors.Is(err, errNoPMCD):
		return nil, fmt.Errorf("%w; or change only the files, with --offline", err)
	case err != nil:
		return nil, err
	}
	if err := s.checkReads(d); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (s *Site) carryOut(ctx context.Context, d *daemon, p *plan, o Options) error {
	logs := s.markLogs(d, p)
	var proof proof
	err := s.swap(ctx, d, p, o)
	if err == nil && d != nil && !p.removal {
		proof, err = d.prove(ctx, p.to, o.Timeout)
	}
	if err == nil {
		report(p, d != nil, proof, o)
		return nil
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	failure := fmt.Errorf("%s: %w%s", p.name, err, logs.since())
	if err := s.rollBack(context.WithoutCancel(ctx), d != nil, p, o); err != nil {
		return fmt.Errorf("%w\nUndoing the changes was not enough: %w\nSee how things stand with: pmdactl status", failure, err)
	}
	return fmt.Errorf("%w\nAll changes were undone", failure)
}

// rollBack restores the files even if pmcd has gone. It dials afresh, as the failure may have cost the connection.
func (s *Site) rollBack(ctx context.Context, online bool, p *plan, o Options) error {
	back := p.reversed()
	if !online {
		return back.changes.apply()
	}
	d, err := s.dial(ctx, o)
	if err == nil {
		defer d.Close()
		err = s.swap(ctx, d, back, o)
	}
	if err != nil {
		return errors.Join(err, back.changes.apply())
	}
	if back.to != nil {
		if state, _ := d.state(ctx, back.to.Domain); state == Down {
			return fmt.Errorf("the files are as they were, but the earlier %s is not running", p.name)
		}
	}
	return nil
}

// swap stops the departing agent, changes the files and has pmcd start the
// arriving one. Two reloads are needed, as pmcd restarts no agent whose line is
// unchanged, and the old process must have let go of its address and its state.
func (s *Site) swap(ctx context.Context, d *daemon, p *plan, o Options) error {
	if d == nil {
		return p.changes.apply()
	}
	if p.from != nil && !p.keepsService() {
		if err := s.withdraw(ctx, d, p.from); err != nil {
			return err
		}
	}
	if err := p.changes.apply(); err != nil {
		return err
	}
	if to := p.to; to != nil && to.Kind == pmcdconf.Unix && len(to.Command) == 0 && p.from != nil {
		// pmcd deletes the socket of an agent that it drops; a Go service soon makes it again.
		poll(ctx, min(o.Timeout, grace), func() bool { return exists(to.Addr) })
	}
	return d.reload(ctx)
}

// keepsService reports whether pmcd can keep its connection to a service that it did not start.
func (p *plan) keepsService() bool {
	return p.to != nil && len(p.from.Command)+len(p.to.Command) == 0 &&
		p.from.Domain == p.to.Domain && p.from.Channel() == p.to.Channel()
}

func (s *Site) withdraw(ctx context.Context, d *daemon, agent *occupant) error {
	running := processesOf(agent, d.process)
	conf, err := s.readConf()
	if err == nil {
		conf, err = conf.Delete(agent.Name)
	}
	if err == nil {
		err = replaceFile(s.confPath, textFile(conf.String()))
	}
	if err == nil {
		err = d.reload(ctx)
	}
	if err != nil {
		return err
	}
	// pmcd ignores a file without agents; then ending the process must do.
	if len(conf.Entries()) > 0 {
		if state, err := d.state(ctx, agent.Domain); err != nil {
			return err
		} else if state != Down {
			return fmt.Errorf("pmcd did not accept %s", s.confPath)
		}
	}
	return stop(ctx, agent, running)
}

func report(p *plan, online bool, proof proof, o Options) {
	switch {
	case p.removal && p.to != nil:
		o.printf("Removed %s, and restored the agent that it had replaced.", p.name)
	case p.removal:
		o.printf("Removed %s.", p.name)
	case p.from != nil:
		o.printf("Upgraded %s: domain %d, %s.", p.name, p.to.Domain, p.to.Channel())
	default:
		o.printf("Installed %s: domain %d, %s.", p.name, p.to.Domain, p.to.Channel())
	}
	switch {
	case !online:
		o.printf("Only the files were changed. They take effect when pmcd next starts.")
	case !p.removal:
		for _, fault := range proof.faults[:min(3, len(proof.faults))] {
			o.printf("Warning: %v", fault)
		}
		o.printf("Fetched %s of %s through pmcd. See them with: pminfo -f %s",
			count(proof.values, "value"), count(proof.metrics, "metric"), agentdir.Join(pmns.Tops(p.to.leaves)))
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
