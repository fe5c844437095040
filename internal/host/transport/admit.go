package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// defaultHandshakeTimeout is generous: pmcd answers at once or not at all.
	defaultHandshakeTimeout = 5 * time.Second

	// acceptPause is the wait after running out of descriptors or memory.
	acceptPause = 50 * time.Millisecond

	// refusalLogInterval keeps a peer that dials again and again from filling the log.
	refusalLogInterval = time.Minute
)

// acceptFrom takes peers from one socket until the listener ends.
func (l *Listener) acceptFrom(socket net.Listener) {
	for l.ctx.Err() == nil {
		conn, err := socket.Accept()
		switch {
		case err == nil:
			l.admit(conn)
		case isShortage(err):
			l.refuse(err)
			select {
			case <-time.After(acceptPause):
			case <-l.ctx.Done():
			}
		default:
			l.stop(err)
		}
	}
}

func isShortage(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && (errno.Temporary() || errno == syscall.ENOBUFS || errno == syscall.ENOMEM)
}

// admit checks the user first, so that other users are sent nothing and cannot
// evict a pending connection.
func (l *Listener) admit(conn net.Conn) {
	if err := l.users.check(conn); err != nil {
		l.refuse(err)
		_ = conn.Close()
		return
	}
	ctx, done := l.pending.add(l.ctx)
	l.running.Go(func() {
		defer done()
		c, err := l.shakeHands(ctx, conn)
		if err != nil {
			l.refuse(err)
			_ = conn.Close()
			return
		}
		if evicted := l.open.add(c); evicted != nil {
			l.refuse(fmt.Errorf("more than %d connections: closed the one idle for longest", maxOpenConns))
			_ = evicted.Close()
		}
		select {
		case l.admitted <- c:
		case <-ctx.Done():
			_ = c.Close()
		}
	})
}

// shakeHands runs the handshake, which is cut short when ctx ends.
func (l *Listener) shakeHands(ctx context.Context, conn net.Conn) (*Channel, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, l.handshakeTimeout,
		fmt.Errorf("no handshake within %v: %w", l.handshakeTimeout, os.ErrDeadlineExceeded))
	defer cancel()
	stopClosing := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var err error
	if l.handshake != nil {
		err = l.handshake(conn)
	}
	if !stopClosing() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", peerName(conn), err)
	}
	addr := l.addr
	if len(l.sockets) > 1 {
		addr = conn.LocalAddr().String()
	}
	return newSocketChannel(conn, l.kind, addr)
}

func peerName(conn net.Conn) string {
	if addr, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		return "peer " + addr.String()
	}
	return "local peer"
}

func (l *Listener) refuse(reason error) {
	if l.ctx.Err() != nil {
		return // we are closing, which is not the peer's fault
	}
	if count, due := l.refusals.add(reason, time.Now()); due {
		l.log.Warn("refused a connection", "addr", l.addr, "reason", reason, "refused", count)
	}
}

// refusals remembers why the last peer was refused, and limits log lines about refusals.
type refusals struct {
	mu     sync.Mutex // guards the fields below
	reason string
	count  int
	since  time.Time // when the current interval began
	logged int       // lines since then
}

// refusalLogBurst lets a few refusals through in each interval, so that one
// other peer does not hide why pmcd was refused just after.
const refusalLogBurst = 3

// add returns the number of refusals so far, and whether to log this one.
func (r *refusals) add(reason error, now time.Time) (count int, due bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reason = reason.Error()
	r.count++
	if now.Sub(r.since) >= refusalLogInterval {
		r.since, r.logged = now, 0
	}
	r.logged++
	return r.count, r.logged <= refusalLogBurst
}

func (r *refusals) last() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reason
}
