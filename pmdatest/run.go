package pmdatest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/override"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// waitLimit bounds each wait for the agent. It is far longer than pmcd's own
// limits, which a busy test machine could miss.
const waitLimit = time.Minute

// A run is the agent from one start to the next stop.
type run struct {
	conn   *pmcd.Agent
	ctx    context.Context // its cause says why the run ended
	end    context.CancelCauseFunc
	setUp  chan struct{} // closed when setup has ended
	served chan struct{} // closed when Agent.Serve has returned

	pollNow atomic.Pointer[func()] // nil until the agent serves a Registry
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
		ctx := override.With(r.ctx, override.Settings{
			PmdarootSocket: filepath.Join(agent.StateDir, "root.socket"), // Nothing listens there.
			SideBySide:     true,
			HideRemoved:    true,
			AlwaysRefresh:  true,
			ManualPolls:    func(pollNow func()) { r.pollNow.Store(&pollNow) },
		})
		r.end(agent.Serve(ctx, newListener(theirs), h))
	}()
	var err error
	r.conn, err = pmcd.Connect(context.Background(), ours, pmcd.Options{Handshake: waitLimit, Timeout: waitLimit, NotReady: agent.StartsNotReady})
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
	steps := func() error {
		if agent.PrivilegedSetup != nil {
			if err := agent.PrivilegedSetup(r.ctx); err != nil {
				return fmt.Errorf("the PrivilegedSetup function: %w", err)
			}
		}
		return setup(r.ctx, reg)
	}
	return h, func() {
		guard.RunSetup(steps, func(err error) {
			if err != nil {
				r.end(fmt.Errorf("setup: %w", err))
				return
			}
			started()
			ready()
		})
	}
}

// await waits until setup has returned and pmcd would consider the agent ready.
func (r *run) await(notReady bool) error {
	select {
	case <-r.setUp:
	case <-time.After(waitLimit):
		return fmt.Errorf("setup has not returned after %v", waitLimit)
	}
	if err := context.Cause(r.ctx); err != nil || !notReady {
		return err
	}
	c := r.conn.NewClient(nil)
	defer c.Close()
	return c.AwaitStart(r.ctx, waitLimit)
}

// catchUp returns when the agent has dealt with all that it was sent. It takes
// requests in order, so an answer to one more shows that.
func (r *run) catchUp() {
	c := r.conn.NewClient(nil)
	defer c.Close()
	_, _ = c.Labels(context.Background(), pcp.Subject{Level: pcp.LevelContext}) // Any answer will do.
}

// stop returns once the agent has saved its state.
func (r *run) stop() {
	r.conn.Close()
	r.end(errStopped)
	<-r.served
}
