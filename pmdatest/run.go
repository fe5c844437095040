package pmdatest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// patience replaces pmcd's limits, which a busy test machine could miss.
const patience = time.Minute

// A run is one life of the agent.
type run struct {
	conn   *pmcd.Agent
	ctx    context.Context // its cause says why the run ended
	end    context.CancelCauseFunc
	setUp  chan struct{}
	served chan struct{}
}

var errStopped = errors.New("the agent was stopped")

// startRun does in memory what Agent.Main does, and returns after the handshake.
func startRun(agent pmda.Agent, h pmda.Handler, setup func(context.Context, *pmda.Registry) error) (*run, error) {
	r := &run{setUp: make(chan struct{}), served: make(chan struct{})}
	r.ctx, r.end = context.WithCancelCause(context.Background())
	prepare := func() {}
	if setup != nil {
		h, prepare = r.newRegistry(agent, setup)
	}
	ours, theirs := net.Pipe()
	go func() {
		defer close(r.served)
		defer theirs.Close()
		r.end(agent.Serve(r.ctx, newListener(theirs, agent.StateDir), h))
	}()
	var err error
	r.conn, err = pmcd.Connect(context.Background(), ours, pmcd.Options{Handshake: patience, Timeout: patience, NotReady: agent.StartsNotReady})
	if err != nil {
		r.end(err)
		<-r.served
		return nil, context.Cause(r.ctx)
	}
	go func() {
		defer close(r.setUp)
		prepare()
	}()
	return r, nil
}

// newRegistry returns a handler that is starting until prepare has run setup.
func (r *run) newRegistry(agent pmda.Agent, setup func(context.Context, *pmda.Registry) error) (h pmda.Handler, prepare func()) {
	reg := new(pmda.Registry)
	if h = reg; agent.Wrap != nil {
		h = agent.Wrap(reg)
	}
	started, ready := reg.Starting(), func() {}
	if base, ok := h.(interface{ NotReady() func() }); ok && agent.StartsNotReady {
		ready = base.NotReady()
	}
	return h, func() {
		if err := setup(r.ctx, reg); err != nil {
			r.end(fmt.Errorf("setup: %w", err))
			return
		}
		started()
		ready()
	}
}

// await returns when setup has, and pmcd would think the agent ready.
func (r *run) await(notReady bool) error {
	select {
	case <-r.setUp:
	case <-time.After(patience):
		return fmt.Errorf("setup has not returned after %v", patience)
	}
	if err := context.Cause(r.ctx); err != nil || !notReady {
		return err
	}
	c := r.conn.NewClient(nil)
	defer c.Close()
	return c.AwaitStart(r.ctx, patience)
}

// stop returns once the agent has saved its state.
func (r *run) stop() {
	r.conn.Close()
	r.end(errStopped)
	<-r.served
}
