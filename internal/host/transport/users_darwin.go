package transport

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

func unixPeerUser(fd int) (int, error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Uid), nil
}

func tcpOwner(_, _ netip.AddrPort) (int, error) { return 0, ErrNoUser }

// IsUnmapped reports false, as only Linux has user namespaces.
func IsUnmapped(int) bool { return false }
