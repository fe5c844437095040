package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// Client starts the agent, waits until it has finished starting, and returns a
// client of it.
func (a *Agent) Client(ctx context.Context, attrs pmcd.Attributes) (*pmcd.Client, error) {
	conn, err := a.Start(ctx)
	if err != nil {
		return nil, err
	}
	c := conn.NewClient(attrs)
	if err := c.AwaitStart(ctx, a.o.Wait); errors.Is(err, pmcd.ErrStarting) {
		return nil, fmt.Errorf("%w: allow it longer with --wait", err)
	} else if err != nil {
		return nil, err
	}
	// A real hub also waits for a service that publishes before it registers. If nothing comes, the caller finds no metrics.
	if a.hub != nil {
		retry.Until(ctx, a.o.Wait, func() bool {
			names, err := c.Traverse(ctx, "")
			return len(names) > 0 || pmcd.IsDrop(err)
		})
	}
	return c, nil
}

// Start runs the program, or dials the socket, and shakes hands. The agent may
// still be starting. An earlier run must have been stopped.
func (a *Agent) Start(ctx context.Context) (_ *pmcd.Agent, err error) {
	var stream io.ReadWriteCloser
	switch {
	case a.hub != nil:
		stream, err = a.acceptService(ctx)
	case a.socket != nil:
		stream, err = a.dialAgent(ctx)
	case a.mayPublish():
		stream, err = a.startOnPipesOrHub()
	default:
		stream, err = a.startOnPipes()
	}
	if err != nil {
		return nil, err
	}
	a.conn, err = pmcd.Connect(ctx, stream, pmcd.Options{
		Handshake: a.o.Handshake, Timeout: a.o.Timeout, NotReady: a.o.NotReady, Namespace: a.namespace(), Trace: a.o.Trace,
	})
	if either, ok := stream.(*pipeOrHub); ok && err == nil {
		a.hub = either.hub
	}
	if a.hub != nil && a.o.Hub == HubNever {
		return nil, fmt.Errorf("%s publishes through the hub, so it is no agent of its own: install pmdahub once on each host, "+
			"and see its metrics with 'pmdactl run'", a.Program.Name)
	}
	return a.conn, err
}

func (a *Agent) onPipe() bool { return a.socket == nil && a.hub == nil }

// mayPublish reports whether the program, though started on a pipe, may dial a hub instead.
func (a *Agent) mayPublish() bool { return a.Program.Language == Go && a.onPipe() }

// startProcess starts the program with c's streams and variables.
func (a *Agent) startProcess(c sandbox.Command) (err error) {
	trial := about.TrialOnSocket
	if a.onPipe() {
		trial = about.TrialOnPipe
	}
	c.Argv = slices.Concat(a.Program.Argv(), a.o.DomainArgs, a.o.Args)
	c.Env = append(c.Env, about.TrialVariable+"="+trial)
	a.process, err = a.sandbox.Start(c)
	return err
}

// dialAgent starts any program, and dials until it listens, exits or runs out of time.
func (a *Agent) dialAgent(ctx context.Context) (io.ReadWriteCloser, error) {
	if a.Attached() {
		conn, err := a.socket.dial(ctx, a.o.Handshake)
		if err != nil {
			return nil, fmt.Errorf("%w: start the agent first, and run this as a user that it admits", err)
		}
		return conn, nil
	}
	if err := a.startProcess(sandbox.Command{}); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(a.o.Handshake); ; {
		conn, err := a.socket.dial(ctx, a.o.Handshake)
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) || a.process.Wait(10*time.Millisecond) {
			return conn, err
		}
	}
}

// Stop hangs up and ends the program with its children. It reports whether a
// program had to be killed.
func (a *Agent) Stop() (killed bool) {
	// A healthy agent gets ample time, as it may be saving state on a busy machine.
	exitTimeout := time.Second / 2
	if a.conn != nil {
		if a.conn.Err() == nil {
			exitTimeout = 3 * time.Second
		}
		a.conn.Close()
		a.conn = nil
	}
	if a.process == nil {
		return false
	}
	if !a.onPipe() {
		a.process.Signal(syscall.SIGTERM) // A socket agent or a service may be meant to outlive pmcd.
	}
	killed = !a.process.Wait(exitTimeout)
	a.process.Kill()
	a.process = nil
	return killed
}
