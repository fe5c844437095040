package transport

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// ListenPublic listens on a unix socket that any user may dial, and makes it
// again if it is removed. The caller decides whom to serve: see [PeerOf].
func ListenPublic(path string, log *slog.Logger) (net.Listener, error) {
	l, err := listenUnix(path, socketAccess{anyone: true}, log)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", path, err)
	}
	return l, nil
}

// A Peer is the process at the other end of a unix socket, as it was when it dialled.
type Peer struct {
	UID    int
	PID    int // 0 if it is in a namespace that this process cannot see into
	Groups []int
}

// PeerOf returns who is at the other end of conn. Its errors are those of [PeerUser].
func PeerOf(conn *net.UnixConn) (peer Peer, err error) {
	if peer.UID, err = PeerUser(conn); err != nil {
		return peer, err
	}
	err = withDescriptor(conn, func(fd int) (err error) {
		peer.PID, peer.Groups, err = unixPeerProcess(fd)
		return err
	})
	return peer, err
}

// Dial connects to the unix socket at path and calls greet, which must not read
// past the greeting. Whoever listens there can claim to speak for any client, so
// that must be root or the owner of the socket's folder.
func Dial(ctx context.Context, path string, greet func(io.ReadWriter) error) (*Channel, error) {
	if err := checkSocketPath(path); err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, bareCause(err)
	}
	if err = checkListener(conn, filepath.Dir(path)); err == nil {
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		if err = greet(conn); !stop() {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	// The system caps this. A small buffer only makes large replies slower.
	_ = conn.(*net.UnixConn).SetWriteBuffer(4 << 20)
	return newSocketChannel(conn, Unix, path)
}

func checkListener(conn net.Conn, folder string) error {
	uid, err := socketUser(conn)
	if err != nil || uid == 0 {
		return err
	}
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); uid != owner {
		return fmt.Errorf("user id %d listens there, who is not root and does not own the folder", uid)
	}
	// Unmapped users all have one id, but then only the owner can have made the socket.
	if IsUnmapped(uid) && info.Mode()&0o022 != 0 {
		return fmt.Errorf("others can write to the folder, and user id %d listens there: %w", uid, ErrUnmappedUser)
	}
	return nil
}
