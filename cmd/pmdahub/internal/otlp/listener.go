package otlp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os/user"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/host/transport"
)

var errConnections = fmt.Errorf("over %d connections", maxConnections)

// A listener hands out connections that know their user. It is safe for concurrent use.
type listener struct {
	net.Listener
	userOf func(net.Conn) (int, error)
	log    *ratelog.Log
	bodies budget

	mu    sync.Mutex // guards peers, and their counts of connections
	peers map[int]*peer
}

// A peer is what one user has in progress. All who are not on loopback count as one.
type peer struct {
	connections int
	bodies      budget
	turn        chan struct{} // holds a token while one of its requests is being decoded, or is next
}

// socketOwner returns the user at the other end of a loopback connection, and
// for any other, services.TokenUser.
func socketOwner(conn net.Conn) (int, error) {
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
		p = &peer{bodies: budget{limit: maxUserBodyBytes, parent: &l.bodies}, turn: make(chan struct{}, 1)}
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
}

func (c *connection) Read(p []byte) (int, error) {
	if c.identified.Do(c.identify); c.peer == nil {
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: errConnections} // The server hangs up on this.
	}
	return c.Conn.Read(p)
}

func (c *connection) identify() {
	if c.uid, c.unknown = c.listener.userOf(c.Conn); c.unknown != nil {
		c.uid = services.TokenUser
	}
	if c.peer = c.listener.enter(c.uid); c.peer == nil {
		c.listener.log.Warn("OTLP connection refused", slog.String("from", c.who()), errConnections)
	}
}

func (c *connection) Close() error {
	c.identified.Do(func() {})
	if !c.closed.Swap(true) && c.peer != nil {
		c.listener.leave(c.uid)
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

func (c *connection) isOpen() bool { return !c.closed.Load() }

// who names the peer in the log.
func (c *connection) who() string {
	if c.uid != services.TokenUser {
		return "user id " + strconv.Itoa(c.uid)
	}
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	return host
}

// account returns the peer with its groups. A TCP socket does not show the
// groups of its process, so these are the account's.
func (c *connection) account() services.User {
	u := services.User{UID: c.uid}
	if entry, err := user.LookupId(strconv.Itoa(c.uid)); err == nil {
		gids, _ := entry.GroupIds() // Without them, a name that is bound to a group is refused.
		for _, text := range gids {
			if gid, err := strconv.Atoi(text); err == nil {
				u.Groups = append(u.Groups, gid)
			}
		}
	}
	return u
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
