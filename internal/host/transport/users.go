package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/pmdago/pmda/internal/host/account"
)

var (
	// ErrNoUser means that this kind of connection has no user to check.
	ErrNoUser = errors.New("the connection does not reveal its user")

	// ErrUnmappedUser means that the peer has the id which the kernel gives to
	// every user who is not mapped into this process's user namespace.
	ErrUnmappedUser = errors.New("that id stands for every user outside this user namespace")
)

// allowedUsers says who may connect. It matters because a peer can claim to
// speak for any client, and can store values.
type allowedUsers struct {
	listed []int
	// named means that the program chose the list. Otherwise PCP's user is allowed
	// too, and so is this process's, which may change when it gives up root.
	named bool
	// owner returns the id of PCP's user. It waits for the first peer that needs
	// it, because the lookup may have to start a program.
	owner func() (int, error)
}

func newAllowedUsers(names []string, owner string) (allowedUsers, error) {
	if names == nil {
		return allowedUsers{listed: []int{0}, owner: sync.OnceValues(func() (int, error) { return account.UID(owner) })}, nil
	}
	users := allowedUsers{named: true}
	for _, name := range names {
		uid, err := account.UID(name)
		if err != nil {
			return users, fmt.Errorf("allowed users: %w", err)
		}
		users.listed = append(users.listed, uid)
	}
	return users, nil
}

// check refuses a peer whose user is not allowed, or should be known and is not.
func (u allowedUsers) check(conn net.Conn) error {
	uid, err := PeerUser(conn)
	switch {
	case errors.Is(err, ErrNoUser):
		return nil
	case errors.Is(err, ErrUnmappedUser) && u.named && slices.Contains(u.listed, uid):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell its user: %w", err)
	case slices.Contains(u.listed, uid), !u.named && uid == os.Geteuid():
		return nil
	case !u.named:
		if owner, err := u.owner(); err == nil && uid == owner {
			return nil
		}
	}
	return fmt.Errorf("user id %d is not allowed", uid)
}

// PeerUser returns the id of the user at the other end of a unix or loopback
// TCP connection. With [ErrUnmappedUser] it returns the id as well.
func PeerUser(conn net.Conn) (uid int, err error) {
	if uid, err = socketUser(conn); err == nil && IsUnmapped(uid) {
		err = fmt.Errorf("user id %d: %w", uid, ErrUnmappedUser)
	}
	return uid, err
}

func socketUser(conn net.Conn) (uid int, err error) {
	socket, isSocket := conn.(syscall.Conn)
	switch local := conn.LocalAddr().(type) {
	case *net.TCPAddr:
		remote, ok := conn.RemoteAddr().(*net.TCPAddr)
		if !ok || !remote.IP.IsLoopback() {
			return 0, errors.New("it is not on loopback")
		}
		return tcpOwner(unmap(remote.AddrPort()), unmap(local.AddrPort()))
	case *net.UnixAddr:
		if !isSocket {
			return 0, fmt.Errorf("%T hides its socket", conn)
		}
		err = withDescriptor(socket, func(fd int) (err error) {
			uid, err = unixPeerUser(fd)
			return err
		})
		return uid, err
	}
	if isSocket {
		return 0, fmt.Errorf("%T is neither a unix nor a TCP socket", conn)
	}
	return 0, ErrNoUser // in memory
}

func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
