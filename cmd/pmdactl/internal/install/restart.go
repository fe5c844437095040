package install

import (
	"context"
	"fmt"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
)

// Restart has pmcd start an agent again, and waits for its values. Unless o.Force is
// set, one that pmdactl has installed must first pass a trial run while the old process serves.
func (s *Site) Restart(ctx context.Context, name string, o Options) error {
	return s.change(ctx, o, func() (*plan, error) {
		p, err := s.newPlanner(name)
		switch {
		case err != nil:
			return nil, err
		case p.From == nil:
			return nil, s.notInstalled(name)
		case len(p.From.Command) == 0 || p.From.Domain == rootDomain || !p.From.Kind.IsSocket() && p.From.Kind != pmcdconf.Pipe:
			return nil, fmt.Errorf("pmcd cannot start %s by itself: %s\nRestart the service that it is a part of", name, p.conf.Line(name))
		}
		p.To, p.Restarts = p.From, true
		a, ours, err := s.Installed(name)
		if err == nil && ours && !o.Force {
			err = p.compareMetrics(ctx, a, o)
		}
		if err != nil {
			return nil, err
		}
		if p.Metrics != nil {
			p.Metrics.AllowChanges = true // Once the old process has gone, no rollback brings its metrics back.
		}
		if err := p.setLine(p.conf.Line(name)); err != nil {
			return nil, err
		}
		return &p.plan, p.planRecording(ctx, nil, RecordRequest{})
	})
}
