package receiver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/quota"
)

var errConnections = fmt.Errorf("over %d connections", maxConnections)

// A listener hands out connections that know their user. It is safe for concurrent use.
type listener struct {
	net.Listener
	receiver *Receiver
	bodies   *quota.Quota
	retries  retries

	mu    sync.Mutex // guards peers, and their counts of connections
	peers map[int]*peer
}

func newListener(l net.Listener, r *Receiver) *listener {
	return &listener{Listener: l, receiver: r, bodies: quota.New("the hub", quota.Amount{quota.Bytes: maxBodyBytes}), peers: map[int]*peer{}}
}

// A peer is what one user has in progress. All who are not on loopback count as one.
type peer struct {
	connections int
	bodies      *quota.Quota
	decoding    chan struct{} // holds a token while one of its requests is being decoded, or is next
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
	return &connection{Conn: conn, listener: l}, nil
}

// enter returns nil if the user has too many connections.
func (l *listener) enter(uid int) *peer {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.peers[uid]
	if p == nil {
		p = &peer{bodies: l.bodies.Child("the user", quota.Amount{quota.Bytes: maxUserBodyBytes}), decoding: make(chan struct{}, 1)}
		l.peers[uid] = p
	}
	if p.connections >= maxConnections {
		return nil
	}
	p.connections++
	return p
}

func (l *listener) leave(uid int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.peers[uid].connections--; l.peers[uid].connections == 0 {
		delete(l.peers, uid)
	}
}

// A connection finds its user at its first Read, so that no lookup holds up Accept.
type connection struct {
	net.Conn
	listener *listener
	closed   atomic.Bool

	// The first Read sets these, and they never change.
	identified sync.Once
	uid        int
	unknown    error // why there is no uid
	peer       *peer // nil if the connection is one too many

	unconfirmed []uint64 // its last requests with deltas; the lock of the retries guards them
}

func (c *connection) Read(p []byte) (int, error) {
	if c.identified.Do(c.identify); c.peer == nil {
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: errConnections} // The server hangs up on this.
	}
	return c.Conn.Read(p)
}

func (c *connection) identify() {
	if c.uid, c.unknown = c.listener.receiver.UserOf(c.Conn); c.unknown != nil {
		c.uid = services.TokenUser
	}
	if c.peer = c.listener.enter(c.uid); c.peer == nil {
		c.listener.receiver.Log.Warn("OTLP connection refused", slog.String("from", c.who()), errConnections)
	}
}

func (c *connection) Close() error {
	c.identified.Do(func() {})
	if !c.closed.Swap(true) && c.peer != nil {
		c.listener.leave(c.uid)
		c.listener.retries.closed(c)
	}
	return c.Conn.Close()
}

// CloseWrite lets the server send a refusal whole before it drops a body that it has not read.
func (c *connection) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// hasHungUp reports whether the peer is known to have closed the connection.
func (c *connection) hasHungUp() (gone bool) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { // If the hub has closed it, the request's context says so.
				n, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
				gone = n == 0 && err == nil || errors.Is(err, unix.ECONNRESET)
			})
		}
	}
	return gone
}

// who names the peer in the log.
func (c *connection) who() string {
	if c.uid != services.TokenUser {
		return "user id " + strconv.Itoa(c.uid)
	}
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	return host
}

type connectionKey struct{}

// withConnection is for http.Server.ConnContext.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func connectionFrom(ctx context.Context) *connection { return ctx.Value(connectionKey{}).(*connection) }
