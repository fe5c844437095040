package pmda

import (
	"context"
	"fmt"
	"io"

	"github.com/pmdago/pmda/internal/host/helpfile"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/session"
)

// An endpoint is where pmcd reaches an agent: a pipe or a listening socket.
type endpoint struct {
	*settings
	pipe     *transport.Channel
	listener *transport.Listener
}

// openForProcess opens the channel of an agent that may use standard input and output.
func (s *settings) openForProcess() (*endpoint, error) {
	if about.Trial() == about.TrialOnPipe {
		s.kind = transport.Pipe
	}
	return s.open()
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

// openOptional opens the help file and the connection to pmdaroot, which may need
// root. The agent can do without either.
func (s *settings) openOptional(ctx context.Context) {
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

func (s *settings) handshake(peer io.ReadWriter) error {
	ours := pdu.Creds{Version: pdu.Version}
	if s.Credentials {
		ours.Flags |= pdu.FlagAuth
	}
	if s.Containers {
		ours.Flags |= pdu.FlagContainer
	}
	return session.Handshake(peer, ours, s.tracer())
}

func (s *settings) tracer() session.Tracer {
	if !s.debug.PDU {
		return session.Tracer{}
	}
	return session.Tracer{Logger: s.Logger}
}

// accept returns the next channel whose handshake is done.
func (e *endpoint) accept(ctx context.Context) (channel *transport.Channel, err error) {
	channel = e.pipe
	if e.listener != nil {
		channel, err = e.listener.Accept(ctx)
	} else if err = e.handshakeOnPipe(ctx); err != nil {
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

func (e *endpoint) handshakeOnPipe(ctx context.Context) error {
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
