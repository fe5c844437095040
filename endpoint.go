package pmda

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/pmdago/pmda/internal/host/helpfile"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// An endpoint is where pmcd reaches an agent: a pipe or a listening socket.
type endpoint struct {
	*settings
	pipe     *transport.Channel
	listener *transport.Listener
}

func (s *settings) open() (*endpoint, error) {
	e := &endpoint{settings: s}
	var err error
	if s.kind == transport.Pipe {
		e.pipe, err = transport.Stdio()
	} else {
		e.listener, err = transport.Listen(s.transportOptions())
	}
	if err != nil {
		return nil, fmt.Errorf("pmda: %w", err)
	}
	return e, nil
}

func (s *settings) transportOptions() transport.Options {
	return transport.Options{
		Kind: s.kind, Addr: s.Addr, Owner: s.conf.Get("PCP_USER"), AllowUsers: s.AllowUsers,
		Handshake: s.handshake, Logger: s.Logger,
	}
}

// prepare opens what may need root. The agent can do without either.
func (s *settings) prepare(ctx context.Context) {
	if s.HelpFile != "" {
		var err error
		if s.help, err = helpfile.Open(s.HelpFile); err != nil {
			s.Logger.Warn("serving without the help file", "error", err)
		}
	}
	if s.Containers {
		ctx, cancel := context.WithTimeout(ctx, s.Timeout/2)
		defer cancel()
		if err := s.pmdaroot.Connect(ctx); err != nil {
			s.Logger.Warn("container lookups will fail until pmdaroot can be reached", "error", err)
		}
	}
}

func (e *endpoint) stopListening() {
	if e.listener != nil {
		_ = e.listener.Close()
	}
}

func (e *endpoint) close() {
	e.stopListening()
	if e.pipe != nil {
		_ = e.pipe.Close()
	}
	e.pmdaroot.Close()
}

// handshake speaks first, as an agent must, and reads exactly pmcd's answer.
func (s *settings) handshake(peer io.ReadWriter) error {
	ours := pdu.Creds{Version: pdu.Version}
	if s.Credentials {
		ours.Flags |= pdu.FlagAuth
	}
	if s.Containers {
		ours.Flags |= pdu.FlagContainer
	}
	hello := pdu.Append(nil, int32(os.Getpid()), &ours)
	s.trace("sent", hello)
	if _, err := peer.Write(hello); err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	answer, err := pdu.ReadCreds(peer)
	if err != nil {
		return fmt.Errorf("the peer is not pmcd: handshake: %w", err)
	}
	s.trace("received", answer)
	return nil
}

func (s *settings) trace(direction string, p pdu.PDU) {
	if s.debug.PDU {
		s.Logger.Info("pdu", direction, pdu.Describe(p))
	}
}

// accept returns the next channel whose handshake is done.
func (e *endpoint) accept(ctx context.Context) (channel *transport.Channel, err error) {
	channel = e.pipe
	if e.listener != nil {
		channel, err = e.listener.Accept(ctx)
	} else if err = e.greetPipe(ctx); err != nil {
		err = fmt.Errorf("pipe on standard input and output: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("pmda: %w", err)
	}
	if e.debug.LibPMDA {
		e.Logger.Info("connected to pmcd", "type", channel.Kind().String(), "address", channel.String())
	}
	return channel, nil
}

func (e *endpoint) greetPipe(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A read from a pipe cannot be interrupted, only left behind.
	done := make(chan error, 1)
	go func() { done <- e.handshake(e.pipe) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// attached calls serve with h bound to this agent, and saves h's state after.
func (e *endpoint) attached(h Handler, serve func() error) error {
	if err := checkHandler(h); err != nil {
		return err
	}
	if err := h.attach(e.settings); err != nil {
		return err
	}
	defer h.flush()
	return serve()
}

// serve answers on a pipe until it closes, or on a socket until ctx ends.
func (e *endpoint) serve(ctx context.Context, h Handler) error {
	if e.listener != nil {
		return e.attached(h, func() error { return e.serveEach(ctx, h) })
	}
	// The handshake comes first, since attaching reads files.
	channel, err := e.accept(ctx)
	if err != nil {
		return err
	}
	return e.attached(h, func() error { return e.converse(ctx, channel, h) })
}

// serveEach serves connections side by side, because pmcd may dial again while
// its old connection is still open.
func (e *endpoint) serveEach(ctx context.Context, h Handler) error {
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
			if err := e.converse(ctx, channel, h); err != nil && ctx.Err() == nil {
				e.faults.Warn("connection closed", slog.String("address", e.listener.String()), err)
			}
			h.flush()
		})
	}
}
