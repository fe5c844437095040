// Package socket is the hub's receiver for services that call pmda.Agent.Publish. They
// dial a unix socket, and on each connection the hub plays pmcd.
package socket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/refresh"
	"github.com/pmdago/pmda/pcp"
)

const (
	greetingTimeout = 5 * time.Second
	describeTimeout = time.Minute // for the first description, which no client waits for

	// A user's replies may take the memory of this many of the largest at once.
	repliesPerUser = 8
)

// retries spaces out the questions to a service that is starting.
var retries = refresh.Backoff{Shortest: 5 * time.Millisecond, Longest: 250 * time.Millisecond}

// A server is what the connections of one listener share.
type server struct {
	table *services.Table
	log   *ratelog.Log
	quota *quota.Quota // of connections, from before they say who they are, and of their replies

	users     sync.Map // from a user id to its *quota.Quota
	processes sync.Map // from an identity to its *services.Process
}

// An identity is what two connections of one process have in common.
type identity struct {
	uid           int
	name, replica string
	started       int64
}

// Serve admits the services that dial l, a unix socket, until ctx ends. Then it
// closes l and hangs up on them.
func Serve(ctx context.Context, l net.Listener, table *services.Table, log *slog.Logger) error {
	stopListening := sync.OnceFunc(func() { _ = l.Close() })
	defer stopListening()
	limits := table.Limits()
	srv := &server{
		table: table, log: ratelog.New(log),
		quota: quota.New("the hub", quota.Amount{quota.Connections: limits.Hub[quota.Connections], quota.Bytes: 2 * repliesPerUser * limits.ReplyBytes}),
	}
	var connections sync.WaitGroup
	defer connections.Wait()
	defer context.AfterFunc(ctx, stopListening)()
	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			connections.Go(func() { srv.serve(ctx, conn.(*net.UnixConn)) })
		case ctx.Err() != nil:
			return ctx.Err()
		default: // such as no descriptors left, which passes
			srv.log.Warn("cannot accept a service", slog.String("socket", l.Addr().String()), err)
			time.Sleep(retries.Longest)
		}
	}
}

// serve lasts as long as the connection.
func (srv *server) serve(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	peer, err := transport.PeerOf(conn)
	if err == nil {
		held := srv.quotaOf(peer.UID).Child("the connection", quota.Amount{})
		defer held.Close()
		if err = held.Take(quota.Amount{quota.Connections: 1}); err == nil {
			err = srv.serveAdmitted(ctx, conn, services.User{UID: peer.UID, PID: peer.PID, Groups: peer.Groups}, held)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		publish.Refuse(conn, err) // The socket has room for that.
		srv.log.Warn("connection refused", slog.Int("uid", peer.UID), err)
	}
}

// serveAdmitted returns an error only if the greeting fails.
func (srv *server) serveAdmitted(ctx context.Context, conn *net.UnixConn, user services.User, memory *quota.Quota) error {
	socket, err := newDescriptor(conn)
	if err != nil {
		return err
	}
	l := &link{socket: socket, maxReply: srv.table.Limits().ReplyBytes, memory: memory}
	defer l.close(nil)
	defer context.AfterFunc(ctx, func() { l.close(nil) })()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout)) // If it is closed, reading fails.
	hello, err := publish.ReadHello(conn)
	if err != nil {
		return err
	}
	who := identity{user.UID, hello.Name, hello.Replica, hello.Started.UnixNano()}
	if hello.Leaving {
		if process, found := srv.processes.Load(who); found {
			process.(*services.Process).HandOver()
		}
		return publish.Welcome(conn, hello, "", srv.table.ServiceTimeout())
	}
	s := &source{link: l, name: hello.Name, clients: map[int32]acquaintance{}}
	defer s.forgetClients()
	process, err := srv.table.Join(services.Publisher{Name: hello.Name, Replica: hello.Replica, Started: hello.Started, User: user}, s)
	if err != nil {
		publish.Refuse(conn, err) // The table has logged it.
		return nil
	}
	defer process.Leave()
	if err := publish.Welcome(conn, hello, process.Name(), srv.table.ServiceTimeout()); err != nil {
		return fmt.Errorf("greeting: %w", err)
	}
	if err := s.shakeHands(conn); err != nil {
		return err
	}
	_ = conn.Close() // From here on, the link has the socket to itself.
	srv.processes.Store(who, process)
	defer srv.processes.CompareAndDelete(who, process)
	s.awaitReady(process)
	if l.awaitEnd(); l.fault != nil {
		process.Fault(l.fault)
	}
	return nil
}

func (srv *server) quotaOf(uid int) *quota.Quota {
	limits := quota.Amount{quota.Connections: srv.table.Limits().User[quota.Connections]}
	share, _ := srv.users.LoadOrStore(uid, srv.quota.Share(services.User{UID: uid}.String(), limits))
	return share.(*quota.Quota)
}

func (s *source) shakeHands(conn io.Reader) error {
	p, err := pdu.ReadCreds(conn)
	if err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	m, _ := pdu.Decode(p) // ReadCreds has checked it
	flags := m.(*pdu.Creds).Flags
	s.wantsIdentity = flags&(pdu.FlagAuth|pdu.FlagContainer) != 0
	s.link.post(0, &pdu.Creds{Version: pdu.Version, Flags: flags & pdu.FlagAuth})
	return nil
}

// awaitReady returns when the process serves, or its connection has ended.
func (s *source) awaitReady(process *services.Process) {
	for range retries.Tries(context.Background()) {
		err := process.Refresh(time.Now().Add(describeTimeout))
		if err == nil || errors.Is(err, services.ErrGone) {
			return
		}
		if errors.Is(err, services.ErrLate) || !errors.Is(err, pcp.ErrAgain) {
			s.link.close(fmt.Errorf("it cannot be described: %w", err))
			return
		}
	}
}
