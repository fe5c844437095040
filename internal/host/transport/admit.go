package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	// defaultHandshakeTimeout is generous: pmcd answers at once or not at all.
	defaultHandshakeTimeout = 5 * time.Second

	// acceptPause is the wait after running out of descriptors or memory.
	acceptPause = 50 * time.Millisecond
)

var errEvicted = errors.New("no handshake yet, and other peers are waiting")

// acceptFrom takes peers from one socket until the listener ends.
func (l *Listener) acceptFrom(socket net.Listener) {
	for l.ctx.Err() == nil {
		conn, err := socket.Accept()
		switch {
		case err == nil:
			l.admit(conn)
		case isShortage(err):
			l.refuse("a new peer", err)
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
		l.refuse(peerName(conn), err)
		_ = conn.Close()
		return
	}
	p, evicted := l.peers.add(conn)
	if evicted {
		l.refuse("the idlest peer", fmt.Errorf("more than %d connections", maxPeers))
	}
	l.running.Go(func() {
		c, err := l.shakeHands(conn)
		if err != nil {
			l.refuse(peerName(conn), err)
			_ = conn.Close()
			p.remove()
			return
		}
		p.open(c)
		select {
		case l.admitted <- c:
		case <-l.ctx.Done():
			_ = c.Close()
		}
	})
}

// shakeHands runs the handshake, which is cut short when the listener ends.
func (l *Listener) shakeHands(conn net.Conn) (*Channel, error) {
	ctx, cancel := context.WithTimeoutCause(l.ctx, l.handshakeTimeout,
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
	if errors.Is(err, net.ErrClosed) {
		return nil, errEvicted
	} else if err != nil {
		return nil, err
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

// refuse logs each cause once a minute, so that another peer does not hide why pmcd was refused.
func (l *Listener) refuse(peer string, reason error) {
	if l.ctx.Err() != nil {
		return // We are closing, which is not the peer's fault.
	}
	l.lastRefusal.Store(new(peer + ": " + reason.Error()))
	l.refusals.Print(slog.LevelWarn, "refused a connection", slog.String("reason", reason.Error()), slog.String("peer", peer), slog.String("addr", l.addr))
}
