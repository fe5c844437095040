package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
)

// Options say where to listen and whom to admit.
type Options struct {
	Kind Kind
	Addr string // a port number or service name, or a socket's path

	// Owner is PCP's user, who is given a unix socket. It need not exist.
	Owner string

	// AllowUsers names the users who may connect, by name or id.
	// Nil means root, Owner and the user that this process runs as.
	AllowUsers []string

	// Handshake greets a peer and fails unless it answers as pmcd does. It
	// must not read past that answer. It runs for several peers at once.
	Handshake func(io.ReadWriter) error

	// Logger is told of refused peers and of trouble with the socket.
	// Nil means slog.Default.
	Logger *slog.Logger
}

// A Listener waits for pmcd, as often as it dials. It is safe for concurrent
// use: its fields are set before it is shared, or have locks of their own.
type Listener struct {
	kind             Kind
	addr             string
	users            allowedUsers
	handshake        func(io.ReadWriter) error
	handshakeTimeout time.Duration
	log              *slog.Logger

	sockets     []net.Listener
	peers       peers
	refusals    *ratelog.Log
	lastRefusal atomic.Pointer[string]
	admitted    chan *Channel

	start   sync.Once
	running sync.WaitGroup
	ctx     context.Context // ends, with the reason, when the listener does
	stop    context.CancelCauseFunc
	close   func() error
}

// Listen opens the socket that o describes. Peers can dial at once, but are
// sent nothing before the first call of Accept.
func Listen(o Options) (*Listener, error) {
	l, err := newListener(o)
	if err == nil {
		l.sockets, err = l.openSockets(o)
	}
	if err != nil {
		return nil, fmt.Errorf("listen on %s %q: %w", o.Kind, o.Addr, err)
	}
	addrs := make([]string, len(l.sockets))
	for i, socket := range l.sockets {
		addrs[i] = socket.Addr().String()
	}
	l.kind, l.addr = o.Kind, strings.Join(addrs, " and ")
	return l, nil
}

func (l *Listener) openSockets(o Options) ([]net.Listener, error) {
	switch o.Kind {
	case Inet, IPv6:
		return listenLoopback(o.Kind, o.Addr, l.log)
	case Unix:
		socket, err := listenUnix(o.Addr, newSocketAccess(o.Owner, l.users), l.log)
		return []net.Listener{socket}, err
	default:
		return nil, errors.New("not a kind of socket")
	}
}

// Adopt is like Listen for a socket that is already open, which Close will
// close. It ignores o.Kind and o.Addr. Peers that reach it from another host
// are refused, and those that are in memory have no user to check.
func Adopt(socket net.Listener, o Options) (*Listener, error) {
	l, err := newListener(o)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", socket.Addr(), err)
	}
	l.sockets = []net.Listener{socket}
	l.kind, l.addr = kindOf(socket.Addr()), socket.Addr().String()
	return l, nil
}

func kindOf(addr net.Addr) Kind {
	switch addr := addr.(type) {
	case *net.UnixAddr:
		return Unix
	case *net.TCPAddr:
		if addr.IP.To4() == nil {
			return IPv6
		}
		return Inet
	default:
		return Pipe
	}
}

func newListener(o Options) (*Listener, error) {
	users, err := newAllowedUsers(o.AllowUsers, o.Owner)
	if err != nil {
		return nil, err
	}
	l := &Listener{
		users:            users,
		handshake:        o.Handshake,
		handshakeTimeout: defaultHandshakeTimeout,
		log:              cmp.Or(o.Logger, slog.Default()),
		admitted:         make(chan *Channel),
	}
	l.refusals = ratelog.New(l.log)
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.close = sync.OnceValue(l.shutDown)
	return l, nil
}

// String returns the address, or both addresses of a service name.
func (l *Listener) String() string { return l.addr }

// Accept returns the next peer that passed the user check and the handshake.
// Other peers are refused meanwhile, and none of them delays pmcd.
//
// If ctx ends first, the error wraps ctx.Err() and names the last refusal.
// After Close it wraps [net.ErrClosed].
func (l *Listener) Accept(ctx context.Context) (*Channel, error) {
	err := ctx.Err()
	if err == nil {
		l.start.Do(func() {
			for _, socket := range l.sockets {
				l.running.Go(func() { l.acceptFrom(socket) })
			}
		})
		select {
		case c := <-l.admitted:
			return c, nil
		case <-l.ctx.Done():
			return nil, fmt.Errorf("wait for pmcd on %s %s: %w", l.kind, l.addr, context.Cause(l.ctx))
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if last := l.lastRefusal.Load(); last != nil {
		err = fmt.Errorf("%w (last peer refused: %s)", err, *last)
	}
	return nil, fmt.Errorf("wait for pmcd on %s %s: %w", l.kind, l.addr, err)
}

// Close stops listening, disconnects the peers that Accept has not returned, and
// removes a unix socket unless something else has taken its path. Channels
// that Accept has returned stay open.
func (l *Listener) Close() error { return l.close() }

func (l *Listener) shutDown() error {
	l.start.Do(func() {})
	l.stop(net.ErrClosed)
	var errs []error
	for _, socket := range l.sockets {
		if err := socket.Close(); !errors.Is(err, net.ErrClosed) {
			errs = append(errs, err)
		}
	}
	l.running.Wait()
	return errors.Join(errs...)
}

// bareCause strips what package net says about the address, which our own
// messages already name.
func bareCause(err error) error {
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		return cause.Err
	}
	return err
}
