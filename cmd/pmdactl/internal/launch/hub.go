package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

// A HubMode says when to act as the hub, for a service that calls Agent.Publish.
type HubMode int

// The modes.
const (
	HubNever    HubMode = iota // Such a service is refused.
	HubIfNeeded                // for hub:PATH, and for a program that turns out to publish
	HubAlways
)

// hubScheme begins the address at which to wait for a service that someone else starts.
const hubScheme = "hub:"

// A hub is where we wait for a service to dial.
type hub struct {
	socket  string
	timeout time.Duration // for the service's callbacks
	service string        // the name that it last gave
}

// newHub allows a fifth of pmcd's limit, as a real hub does, so that a slow collector fails here too.
func (a *Agent) newHub(socket string) *hub {
	return &hub{socket: socket, timeout: cmp.Or(a.o.Timeout, pmcd.AnswerLimit) / 5}
}

// privateHubSocket is where, in the sandbox, a program that publishes is told to dial.
const privateHubSocket = "hub.socket"

func listenAsHub(socket string) (net.Listener, error) {
	return transport.ListenPublic(socket, slog.New(slog.DiscardHandler))
}

// HubSocket returns the path at which the service is awaited, or "" if the agent is no such service.
func (a *Agent) HubSocket() string {
	if a.hub == nil {
		return ""
	}
	return a.hub.socket
}

// HubName returns the name that the clients of a real hub would know a metric by. The service must have started.
func (a *Agent) HubName(metric string) string {
	return a.hub.prefix() + "." + publish.Below(a.hub.service, metric)
}

func (h *hub) prefix() string { return "hub." + publish.Component(h.service) }

// hubHint ends the message for a program that did not speak on its pipe, and may be slow to publish.
func (a *Agent) hubHint() string {
	if a.o.Hub == HubIfNeeded && a.mayPublish() {
		return "; if it publishes, add --hub"
	}
	return ""
}

// acceptService starts the program, if there is one, and admits the first service that dials.
func (a *Agent) acceptService(ctx context.Context) (io.ReadWriteCloser, error) {
	listener, err := listenAsHub(a.hub.socket)
	if err != nil {
		return nil, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if !a.Attached() {
		if err := a.startProcess(sandbox.Command{Env: []string{publish.SocketVariable + "=" + a.hub.socket}}); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		a.process.AfterExit(func() { giveUp(errors.New("the service did not publish")) })
	}
	ctx, cancel := context.WithTimeoutCause(ctx, a.o.Wait, fmt.Errorf(
		"no service dialled %s within %v: it must call Agent.Publish, with no other Agent.Addr; or allow it longer with --wait",
		a.hub.socket, a.o.Wait))
	defer cancel()
	return a.hub.admit(ctx, listener)
}

// admit greets the first service that dials, unless ctx ends first. It closes the listener.
func (h *hub) admit(ctx context.Context, listener net.Listener) (net.Conn, error) {
	closeListener := sync.OnceFunc(func() { _ = listener.Close() })
	defer closeListener()
	defer context.AfterFunc(ctx, closeListener)()
	conn, err := listener.Accept()
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := h.welcome(conn); err != nil {
		_ = conn.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return conn, nil
}

func (h *hub) welcome(conn net.Conn) error {
	hello, err := publish.ReadHello(conn)
	if err != nil {
		return fmt.Errorf("greeting the service: %w", err)
	}
	if err := publish.CheckNames(hello.Name, hello.Replica); err != nil {
		publish.Refuse(conn, err)
		return err
	}
	h.service = hello.Name
	hello.Version = 1 // Only a real hub has a use for the last counts.
	return publish.Welcome(conn, hello, h.prefix(), h.timeout)
}
