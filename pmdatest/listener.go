package pmdatest

import (
	"net"
	"path/filepath"
	"sync"

	"github.com/pmdago/pmda/internal/host/pmdaroot"
)

// A listener yields one end of a pipe in memory, and then nothing.
type listener struct {
	conns   chan net.Conn
	addr    net.Addr
	dir     string
	closed  chan struct{}
	closing sync.Once
}

func newListener(conn net.Conn, dir string) *listener {
	l := &listener{conns: make(chan net.Conn, 1), addr: conn.LocalAddr(), dir: dir, closed: make(chan struct{})}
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

// Pmdaroot has Agent.Serve look for containers where there are none, rather
// than ask the system's pmdaroot.
func (l *listener) Pmdaroot() *pmdaroot.Client {
	return pmdaroot.New(filepath.Join(l.dir, "root.socket"))
}
