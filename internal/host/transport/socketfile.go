package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/host/account"
)

const (
	socketMode = 0o660

	// maxSocketPath leaves room for the NUL that pmcd puts after the path.
	maxSocketPath = len(unix.RawSockaddrUnix{}.Path) - 1
)

// A socketAccess says who is to have access to a socket file.
type socketAccess struct {
	owner  *account.Account // nil if PCP's user does not exist
	users  []int            // who must be able to connect even if not the owner
	anyone bool             // overrides the other two
}

func newSocketAccess(owner string, allowed allowedUsers) socketAccess {
	access := socketAccess{users: slices.Clone(allowed.listed)}
	if a, err := account.Lookup(owner); err == nil {
		access.owner = &a
	}
	if !allowed.named {
		if uid, err := allowed.owner(); err == nil {
			access.users = append(access.users, uid)
		}
	}
	return access
}

// A socketFile is a listening unix socket and the file that names it.
type socketFile struct {
	net.Listener
	file fs.FileInfo

	// unreachable says why some allowed users cannot open the file, if so.
	unreachable error
}

func checkSocketPath(path string) error {
	switch {
	case path == "":
		return errors.New("a socket path is needed")
	case len(path) > maxSocketPath:
		return fmt.Errorf("the path is too long: %d bytes, and a socket's can have %d", len(path), maxSocketPath)
	case path[0] == '@' || strings.Contains(path, "\x00"):
		return errors.New("pmcd cannot dial an abstract socket: give a file's path")
	}
	return nil
}

// removeStale clears path if it holds a socket on which nobody listens, and
// fails if it holds anything else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // nothing is there, or bind will meet the same error
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%w, and is not a socket", fs.ErrExist)
	}
	// A datagram probe is refused differently by a live stream socket, whose
	// owner never sees it. A real connection would end a waiting C agent.
	probe, err := net.Dial("unixgram", path)
	if err == nil {
		_ = probe.Close()
	}
	switch {
	case err == nil, errors.Is(err, unix.EPROTOTYPE):
		return fmt.Errorf("%w: another process is listening there", unix.EADDRINUSE)
	case !errors.Is(err, unix.ECONNREFUSED) && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot tell whether the socket there is in use: %w", bareCause(err))
	}
	if err := removeIfSame(path, info); err != nil {
		return fmt.Errorf("cannot replace the stale socket: %w", err)
	}
	return nil
}

func removeIfSame(path string, file fs.FileInfo) error {
	if now, err := os.Lstat(path); err == nil && os.SameFile(now, file) {
		if err := unix.Unlink(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// createSocketFile listens at path, which must be free. Nobody can connect
// before the file has its final mode and owner, as listen comes last.
func createSocketFile(path string, access socketAccess) (*socketFile, error) {
	fd, err := newUnixSocket()
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), path)
	defer socket.Close()
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		return nil, err
	}
	s := new(socketFile)
	if s.file, err = os.Lstat(path); err != nil {
		return nil, err
	}
	if access.anyone {
		err = os.Chmod(path, 0o666)
	} else {
		s.unreachable, err = access.apply(path)
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		s.Listener, err = net.FileListener(socket)
	}
	if err != nil {
		return nil, errors.Join(err, removeIfSame(path, s.file))
	}
	return s, nil
}

func newUnixSocket() (int, error) {
	syscall.ForkLock.RLock() // not every system has SOCK_CLOEXEC
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return -1, err
	}
	unix.CloseOnExec(fd)
	_ = unix.Fchmod(fd, socketMode) // on Linux the file is then born with no more than this
	return fd, nil
}

// others returns the users who need more than the mode to open a file of owner's.
func (access socketAccess) others(owner int) []int {
	var users []int
	for _, uid := range access.users {
		if uid != 0 && uid != owner {
			users = append(users, uid)
		}
	}
	return users
}
