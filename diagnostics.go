package pmda

import (
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/diagnose"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/registry"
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
		if embeds, ok := h.(registry.Embedder); ok {
			guards = registry.Of(embeds).Guards()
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
