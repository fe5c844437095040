package pmda

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/refresh/redact"
	"github.com/pmdago/pmda/internal/session"
)

// attach binds h to this agent, and returns what its sessions need. The caller
// must call h.detach when they have ended.
func (s *settings) attach(h Handler) (*session.Agent, error) {
	if err := checkHandler(h); err != nil {
		return nil, err
	}
	base := h.base()
	policy := &guard.Policy{Timeout: s.Timeout, Log: s.faults, Totals: &base.totals, Scrub: new(redact.Secrets).Scrub}
	if err := h.attach(s, policy); err != nil {
		return nil, fmt.Errorf("pmda: %w", err)
	}
	agent := &session.Agent{
		Agent:  answer.Agent{Name: s.Name, Handler: h, HelpFile: s.help, Policy: policy},
		Status: &base.status, Pmdaroot: s.pmdaroot, Trace: s.tracer(),

		StartsNotReady: s.StartsNotReady, WantsIdentity: s.Credentials || s.Containers,
		OwnsProcess: s.ownsProcess, SideBySide: s.override.SideBySide,
	}
	agent.Self = about.Agent{Name: s.Name, Domain: s.Domain, NotReady: s.StartsNotReady, Flags: s.flags}
	if r, ok := h.(*Registry); ok {
		agent.Sources, agent.Lists = r.inner(), r.inner()
	} else {
		agent.Guard = guard.New(s.Name+" handler", &base.lock)
		agent.Fetch = func(ctx context.Context, f *collect.Fetch) error { return h.Fetch(ctx, (*Fetch)(f)) }
	}
	return agent, nil
}

// serve answers on a pipe until it closes, or on a socket until ctx ends.
func (e *endpoint) serve(ctx context.Context, h Handler) error {
	if e.listener != nil {
		return e.serveEach(ctx, h)
	}
	// The handshake comes first, since attaching reads files.
	channel, err := e.accept(ctx)
	if err != nil {
		return err
	}
	return e.serveChannel(ctx, channel, h)
}

// serveChannel answers on one channel until it or ctx ends.
func (s *settings) serveChannel(ctx context.Context, channel *transport.Channel, h Handler) error {
	agent, err := s.attachForPMCD(h)
	if err != nil {
		return err
	}
	defer h.detach()
	if err = session.Serve(ctx, channel, agent); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("pmda: %w", err)
}

// serveEach serves connections side by side, because pmcd may dial again while
// its old connection is still open.
func (e *endpoint) serveEach(ctx context.Context, h Handler) error {
	agent, err := e.attachForPMCD(h)
	if err != nil {
		return err
	}
	defer h.detach()
	if e.ownsProcess || e.debug.LibPMDA {
		e.Logger.Info("listening", "address", e.listener.String())
	}
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		channel, err := e.accept(ctx)
		if err != nil {
			return err
		}
		sessions.Go(func() {
			if err := session.Serve(ctx, channel, agent); err != nil && ctx.Err() == nil {
				e.faults.Warn("connection closed", slog.String("address", e.listener.String()), err)
			}
			h.flush()
		})
	}
}
