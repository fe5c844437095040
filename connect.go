package pmda

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/guard/override"
	"github.com/pmdago/pmda/internal/host/pmdaroot"
	"github.com/pmdago/pmda/internal/host/transport"
)

// A Conn is one connection to pmcd, with the handshake done. Its methods may be
// called from any goroutine.
type Conn struct {
	agent   *Agent
	end     *endpoint
	channel *transport.Channel
	served  atomic.Bool
	closed  atomic.Bool
}

// Connect makes one connection to pmcd, as pmdaConnect(3) does. On a pipe it
// takes over standard input and output, so that whatever the program or its
// children print goes to standard error. On a socket it listens until a peer
// completes the handshake, and sheds any others. ctx bounds only the wait.
//
// Metrics may be declared before or after. pmcd waits only seconds for answers,
// though, so call [Conn.Serve] at once, and see [Registry.Starting].
//
// Connect fails while an earlier call is waiting or its Conn is open. Most
// programs want [Agent.Main] or [Agent.ListenAndServe], which outlive pmcd.
func (a *Agent) Connect(ctx context.Context) (*Conn, error) {
	if a.swapConnected(true) {
		return nil, fmt.Errorf("pmda: connect on %v %s: Connect was called already", a.IO, a.Addr)
	}
	conn, err := a.connect(ctx)
	if err != nil {
		a.swapConnected(false)
	}
	return conn, err
}

func (a *Agent) connect(ctx context.Context) (*Conn, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	end, err := s.openForProcess()
	if err != nil {
		return nil, err
	}
	s.openOptional(ctx)
	channel, err := end.accept(ctx)
	if err != nil {
		end.close()
		return nil, err
	}
	end.stopListening()
	return &Conn{agent: a, end: end, channel: channel}, nil
}

// Serve answers pmcd's requests with h, and then closes c. It returns nil when
// pmcd hangs up or c is closed, and ctx's error when ctx ends, without waiting
// for callbacks that are stuck. It may be called once.
func (c *Conn) Serve(ctx context.Context, h Handler) error {
	if c.served.Swap(true) {
		return errors.New("pmda: Serve was called already")
	}
	defer c.Close()
	return c.end.serveChannel(ctx, c.channel, h)
}

// Close hangs up on pmcd. Further calls do nothing.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	defer c.agent.swapConnected(false)
	c.end.close()
	return c.channel.Close()
}

// ListenAndServe listens on a's socket and answers with h each pmcd that
// connects, side by side. It returns only when it cannot listen or ctx ends,
// and always with an error.
//
// It is the way to put an agent inside another program, whose flags, signals,
// user and standard streams it leaves alone. For that reason it refuses a pipe.
func (a *Agent) ListenAndServe(ctx context.Context, h Handler) error {
	s, err := a.settings()
	if err != nil {
		return err
	}
	if s.kind == transport.Pipe {
		return fmt.Errorf("pmda: agent %s: ListenAndServe needs a socket; set IO and Addr, or use Connect for a pipe", a.Name)
	}
	end, err := s.open()
	if err != nil {
		return err
	}
	defer end.close()
	s.openOptional(ctx)
	return end.serve(ctx, h)
}

// Serve is like [Agent.ListenAndServe] for a listener made elsewhere, such as
// by systemd. It ignores a.IO and a.Addr, and closes l.
func (a *Agent) Serve(ctx context.Context, l net.Listener, h Handler) error {
	if l == nil {
		return errors.New("pmda: Serve needs a listener")
	}
	defer l.Close()
	s, err := a.settings()
	if err != nil {
		return err
	}
	if s.override = override.From(ctx); s.override.PmdarootSocket != "" {
		s.pmdaroot = pmdaroot.New(s.override.PmdarootSocket)
	}
	listener, err := transport.Adopt(l, s.transportOptions())
	if err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	end := &endpoint{settings: s, listener: listener}
	defer end.close()
	s.openOptional(ctx)
	return end.serve(ctx, h)
}
