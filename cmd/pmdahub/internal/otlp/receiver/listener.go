package receiver

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/quota"
)

// A listener hands out connections that know their user. It is safe for concurrent use.
type listener struct {
	net.Listener
	receiver *Receiver
	quota    *quota.Quota
	peers    sync.Map // from a user id to its *peer
}

func newListener(l net.Listener, r *Receiver) *listener {
	return &listener{Listener: l, receiver: r, quota: quota.New("the hub", quota.Amount{quota.Bytes: maxBodyBytes})}
}

// A peer is what one user has in progress. All who are not on loopback count as one.
type peer struct {
	quota    *quota.Quota  // of its connections, and the bodies of its requests
	decoding chan struct{} // holds a token while one of its requests is being decoded, or is next
	retries  retries
}

func (l *listener) peer(uid int) *peer {
	limits := quota.Amount{quota.Bytes: maxUserBodyBytes, quota.Connections: maxConnections}
	p, _ := l.peers.LoadOrStore(uid, &peer{quota: l.quota.Child("the user", limits), decoding: make(chan struct{}, 1)})
	return p.(*peer)
}

// SocketOwner returns the user at the other end of a loopback connection, and
// for any other, services.TokenUser.
func SocketOwner(conn net.Conn) (int, error) {
	if addr, ok := conn.RemoteAddr().(*net.TCPAddr); !ok || !addr.IP.IsLoopback() {
		return services.TokenUser, nil
	}
	return transport.PeerUser(conn)
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, socket: conn, listener: l}
	if l.receiver.TLS != nil {
		c.Conn = tls.Server(conn, l.receiver.TLS)
	}
	return c, nil
}

// A connection finds its user at its first Read, so that no lookup holds up Accept.
type connection struct {
	net.Conn // with TLS taken off, so that calls sees the frames
	socket   net.Conn
	listener *listener
	calls    calls
	wasReset atomic.Bool

	// The first Read sets these, and they never change.
	identified sync.Once
	uid        int
	unknown    error // why there is no uid
	peer       *peer
	held       *quota.Quota
	refused    error
}

func (c *connection) Read(p []byte) (int, error) {
	if c.identified.Do(c.identify); c.refused != nil {
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: c.refused} // The server hangs up on this.
	}
	if secure, is := c.Conn.(*tls.Conn); is {
		if err := secure.HandshakeContext(context.Background()); err != nil {
			c.listener.receiver.Log.Warn("OTLP connection failed", slog.String("from", c.who()), err)
		}
	}
	n, err := c.Conn.Read(p)
	if c.calls.watch(p[:n]); errors.Is(err, unix.ECONNRESET) {
		c.wasReset.Store(true)
	}
	return n, err
}

func (c *connection) identify() {
	if c.uid, c.unknown = c.listener.receiver.UserOf(c.socket); c.unknown != nil {
		c.uid = services.TokenUser
	}
	c.peer = c.listener.peer(c.uid)
	c.calls.retries, c.held = &c.peer.retries, c.peer.quota.Child("", quota.Amount{})
	if c.refused = c.held.Take(quota.Amount{quota.Connections: 1}); c.refused != nil {
		c.listener.receiver.Log.Warn("OTLP connection refused", slog.String("from", c.who()), c.refused)
	}
}

// Close takes the last replies for lost, unless a local sender has surely read them. One that
// closes its socket with a reply unread, or yet to come, resets the connection.
func (c *connection) Close() error {
	if c.identified.Do(func() { c.refused = net.ErrClosed }); c.peer != nil {
		fault := 0
		c.control(func(fd int) { fault, _ = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR) })
		if fault != 0 || c.wasReset.Load() || c.uid == services.TokenUser || c.calls.isHTTP2.Load() {
			c.calls.abandon(false)
		}
		c.held.Close()
	}
	return c.Conn.Close()
}

// CloseWrite lets the server send a refusal whole before it drops a body that it has not read.
func (c *connection) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// hasHungUp reports whether the peer is known to have closed the connection.
func (c *connection) hasHungUp() (gone bool) {
	c.control(func(fd int) {
		n, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		gone = n == 0 && err == nil || errors.Is(err, unix.ECONNRESET)
	})
	return gone
}

// control calls f with the socket, unless that is closed.
func (c *connection) control(f func(fd int)) {
	if socket, ok := c.socket.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { f(int(fd)) })
		}
	}
}

// who names the peer in the log.
func (c *connection) who() string {
	if c.uid != services.TokenUser {
		return services.User{UID: c.uid}.String()
	}
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	return host
}
