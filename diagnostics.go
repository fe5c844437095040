package pmda

import (
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/diagnose"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/session"
)

// attachForPMCD is attach for an agent that pmdactl can look inside. It is apart so
// that a service which only publishes does not link the profiler.
func (s *settings) attachForPMCD(h Handler) (*session.Agent, error) {
	agent, err := s.attach(h)
	if err != nil {
		return nil, err
	}
	server := &diagnose.Server{Timed: &agent.Policy.Totals.Timed, Collectors: func() (all []about.Collector) {
		var guards []*guard.Guard
		if embeds, ok := h.(interface{ guards() []*guard.Guard }); ok {
			guards = embeds.guards()
		}
		if agent.Guard != nil {
			guards = append(guards, agent.Guard)
		}
		for _, g := range guards {
			all = append(all, g.Health())
		}
		return all
	}}
	agent.OpenDiagnostics = server.Open
	return agent, nil
}

// guards is reached through a Handler that embeds r, too.
func (r *Registry) guards() []*guard.Guard { return r.inner.Guards() }
