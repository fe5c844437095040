package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
)

// Restart has pmcd start an agent again, and waits for its values. Unless o.Force is
// set, one that pmdactl has installed must first pass a trial run while the old process serves.
func (s *Site) Restart(ctx context.Context, name string, o Options) error {
	return s.locked(ctx, o, func(*plan) error {
		p, err := s.newPlanner(name)
		switch {
		case err != nil:
			return err
		case p.From == nil:
			return s.notInstalled(name)
		case len(p.From.Command) == 0 || p.From.Domain == rootDomain || p.From.Kind == pmcdconf.DSO:
			return fmt.Errorf("pmcd cannot start %s by itself: %s\nRestart the service that it is a part of", name, p.conf.Line(name))
		}
		p.To, p.Restarts = p.From, true
		a, ours, err := s.Installed(name)
		if err == nil && ours && !o.Force {
			err = p.compareMetrics(ctx, a, o)
		}
		if err != nil {
			return err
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
