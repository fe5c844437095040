package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/pmdago/pmda/internal/host/account"
)

// errNoUserCheck means that this kind of connection has no user to check.
var errNoUserCheck = errors.New("the connection does not reveal its user")

// allowedUsers says who may connect. It matters because a peer can claim to
// speak for any client, and can store values.
type allowedUsers struct {
	listed []int
	self   bool // also whoever this process is by then: it may yet drop root
}

func newAllowedUsers(names []string, owner string) (allowedUsers, error) {
	if names == nil {
		users := allowedUsers{listed: []int{0}, self: true}
		if uid, err := account.UID(owner); err == nil {
			users.listed = append(users.listed, uid)
		}
		return users, nil
	}
	var users allowedUsers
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
	uid, err := peerUser(conn)
	switch {
	case errors.Is(err, errNoUserCheck):
		return nil
	case err != nil:
		return fmt.Errorf("%s: cannot tell its user: %w", peerName(conn), err)
	case slices.Contains(u.listed, uid), u.self && uid == os.Geteuid():
		return nil
	}
	return fmt.Errorf("%s: user id %d is not allowed", peerName(conn), uid)
}

func peerUser(conn net.Conn) (uid int, err error) {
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
	return 0, errNoUserCheck // in memory
}

func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
