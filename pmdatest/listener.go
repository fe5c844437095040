package pmdatest

import (
	"net"
	"sync"
)

// A listener yields one end of a pipe in memory, and then nothing.
type listener struct {
	conns   chan net.Conn
	addr    net.Addr
	closed  chan struct{}
	closing sync.Once
}

func newListener(conn net.Conn) *listener {
	l := &listener{conns: make(chan net.Conn, 1), addr: conn.LocalAddr(), closed: make(chan struct{})}
	l.conns <- conn
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
