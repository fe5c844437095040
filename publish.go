package pmda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/pmdago/pmda/internal/host/selinux"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/internal/registry"
	"github.com/pmdago/pmda/internal/session"
	"github.com/pmdago/pmda/pcp"
)

// Publish serves h through pmdahub, the agent that serves all the services of a
// host. Clients find each metric as "hub.NAME." and then its own name, less a
// leading "NAME.". Only a.Name is required: the program needs no domain, no
// privilege, no saved state and none of PCP's files.
//
// It dials the hub's unix socket: a.Addr, or else $PMDA_HUB, or else
// $PCP_TMP_DIR/hub/hub.socket. While there is no hub, or the hub refuses, it keeps
// trying, and logs each change of state once. It returns ctx's error when that ends,
// and otherwise only for wrong settings, which it logs too. Like [Agent.ListenAndServe],
// it leaves the process's flags, signals, user and standard streams alone.
//
// A process takes over from an earlier one of the same Name and [Agent.Replica] as
// soon as h has a metric, so use [Registry.Starting] if more are still to come.
//
// The hub serves counters and histograms as totals over the service's processes. When
// ctx ends, Publish takes up to two seconds to hand over the last counts, so wait for
// it to return before the process exits.
//
// The hub may shorten a.Timeout, by default to one second. Ids are saved only if
// a.StateDir is set, as the hub keeps those that clients see. If a.Domain is zero,
// a Registry's ids have the domain [pcp.MaxDomain].
func (a *Agent) Publish(ctx context.Context, h Handler) error {
	err := a.publish(ctx, h)
	if ctx.Err() == nil {
		a.logger().Error("cannot publish", "error", err) // A go statement discards the result.
	}
	return err
}

func (a *Agent) publish(ctx context.Context, h Handler) error {
	own := a.snapshot()
	own.Domain, own.StartsNotReady = cmp.Or(own.Domain, pcp.MaxDomain), false
	s, err := own.settings()
	if err != nil {
		return err
	}
	s.StateDir, s.Addr = own.StateDir, cmp.Or(own.Addr, os.Getenv(about.TrialHubVariable), publish.Socket(s.conf))
	if err := publish.CheckNames(s.Name, s.Replica); err != nil {
		return fmt.Errorf("pmda: %w", err)
	}
	if s.IO == Inet || s.IO == IPv6 {
		return fmt.Errorf("pmda: agent %s: Publish dials a unix socket, and IO is %v", s.Name, s.IO)
	}
	s.openOptional(ctx)
	defer s.pmdaroot.Close()
	// Staying attached between connections keeps a registry's background work going.
	if _, err := s.attach(h); err != nil {
		return err
	}
	defer h.detach()
	p := publisher{settings: s, handler: h, hello: pdu.Hello{Name: s.Name, Replica: s.Replica, Started: time.Now()}}
	return p.run(ctx)
}

// The longest pause brings values back within a second of the hub's start.
var redial = refresh.Backoff{Shortest: 10 * time.Millisecond, Longest: 400 * time.Millisecond}

const (
	// A hub that has answered, but with a refusal or by hanging up at once, is asked less often.
	refusedRedial = time.Second

	hubGreetingTimeout = 10 * time.Second
	handOverTimeout    = 2 * time.Second
)

// A publisher is one call of Publish.
type publisher struct {
	*settings
	handler Handler
	hello   pdu.Hello
	state   string // as last logged
}

func (p *publisher) run(ctx context.Context) error {
	for began := time.Now(); ctx.Err() == nil; {
		channel, welcome, err := p.dial(ctx)
		if err == nil {
			connected := time.Now()
			p.report(ctx, slog.LevelInfo, "publishing through the hub", "as", welcome.Prefix)
			if err = cmp.Or(p.serve(ctx, channel, welcome), io.EOF); time.Since(connected) > redial.Longest {
				began = time.Now()
			}
		}
		wait := redial.Pause(time.Since(began))
		switch {
		case hubIsAbsent(err):
			p.report(ctx, slog.LevelInfo, "waiting for the hub", "socket", p.Addr)
		case errors.Is(err, publish.ErrRefused):
			wait = refusedRedial
			fallthrough
		default:
			p.report(ctx, slog.LevelWarn, "cannot publish, and will keep trying", "error", fmt.Sprint(p.Addr, ": ", selinux.Explain(err)))
		}
		refresh.Await(ctx, nil, time.Now().Add(wait))
	}
	return ctx.Err()
}

// hubIsAbsent reports whether err is what a hub that is not there, or is stopping, causes.
func hubIsAbsent(err error) bool {
	for _, cause := range []error{fs.ErrNotExist, io.EOF, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// report logs a state, unless that is the one logged last or Publish is ending.
func (p *publisher) report(ctx context.Context, level slog.Level, message, key, value string) {
	if state := message + value; state != p.state && ctx.Err() == nil {
		p.state = state
		p.Logger.Log(ctx, level, message, key, value)
	}
}

func (p *publisher) dial(ctx context.Context) (channel *transport.Channel, welcome *pdu.Welcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, hubGreetingTimeout)
	defer cancel()
	channel, err = transport.Dial(ctx, p.Addr, func(hub io.ReadWriter) (err error) {
		if welcome, err = publish.Greet(hub, p.hello); err != nil {
			return err
		}
		return p.handshake(hub)
	})
	return channel, welcome, err
}

// serve returns nil when the hub hangs up.
func (p *publisher) serve(ctx context.Context, channel *transport.Channel, welcome *pdu.Welcome) error {
	s := *p.settings
	s.Timeout = min(s.Timeout, welcome.Timeout)
	agent, err := s.attach(p.handler)
	if err != nil {
		return errors.Join(err, channel.Close())
	}
	defer p.handler.detach()
	agent.Hub = new(session.Hub)
	if embeds, ok := p.handler.(registry.Embedder); ok {
		agent.Hub.Registry = registry.Of(embeds)
		if welcome.Version == 1 {
			agent.Hub.Registry = version1{agent.Hub.Registry}
		}
	}
	// Hanging up comes before callbacks are cancelled. Otherwise the hub could get their
	// errors as the answer to a fetch, and not turn to the process that serves next.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		if welcome.Version > 1 {
			p.handOver(serving)
		}
		_ = channel.Close() // There is nobody left to tell of a failure.
		stop()
	})()
	return session.Serve(serving, channel, agent)
}

// handOver returns when the hub has fetched the last counts. The hub reads a connection
// only for the answers to its own questions, so this takes a second one.
func (p *publisher) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	hello := p.hello
	hello.Leaving = true
	channel, err := transport.Dial(ctx, p.Addr, func(hub io.ReadWriter) error {
		_, err := publish.Greet(hub, hello)
		return err
	})
	if err == nil {
		_ = channel.Close() // The hub has all that it needs.
	} else if !hubIsAbsent(err) && !errors.Is(ctx.Err(), context.Canceled) {
		p.Logger.Warn("the hub has not taken the last counts", "error", err)
	}
}

// version1 hides from an earlier hub what it cannot read.
type version1 struct{ answer.Registry }

func (version1) Counting(pcp.PMID) pdu.Counting { return pdu.Unknown }
