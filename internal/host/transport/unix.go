package transport

import (
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A unixListener keeps a socket at a path. pmcd unlinks the path whenever it
// closes a connection, a restarted agent's old one included, and may dial again
// within a millisecond. So the listener watches the directory and binds again.
type unixListener struct {
	path   string // as given
	abs    string // the same, should the host program change directory
	access socketAccess
	log    *slog.Logger

	mu      sync.Mutex // guards the fields below
	socket  *socketFile
	closed  bool
	failing bool // the last attempt to bind again failed, and was logged

	events           *dirEvents // nil if the system offers none
	closing, stopped chan struct{}
}

func listenUnix(path string, access socketAccess, log *slog.Logger) (*unixListener, error) {
	if err := checkSocketPath(path); err != nil {
		return nil, err
	}
	u := &unixListener{path: path, abs: path, access: access, log: log, closing: make(chan struct{}), stopped: make(chan struct{})}
	if abs, err := filepath.Abs(path); err == nil && len(abs) <= maxSocketPath {
		u.abs = abs
	}
	err := removeStale(u.abs)
	if err != nil {
		return nil, err
	}
	if u.socket, err = createSocketFile(u.abs, access); err != nil {
		return nil, err
	}
	if u.socket.unreachable != nil {
		log.Warn("pmcd can connect only as root or as a member of the socket's group",
			"addr", path, "reason", u.socket.unreachable)
	}
	u.events = openDirEvents()
	go u.keepBound()
	return u, nil
}

// pollInterval is the pace of checks while events cannot be relied on.
const pollInterval = 250 * time.Millisecond

// keepBound calls restore whenever a file may have left the directory, until Close.
func (u *unixListener) keepBound() {
	defer close(u.stopped)
	for {
		// Watch first, so that no change is missed. The directory may be a new one.
		watching := u.events != nil && u.events.watch(filepath.Dir(u.abs)) == nil
		if u.restore() && watching && u.events.wait() == nil {
			u.restore() // pmcd may be dialling already, so this comes before the watch is renewed.
			continue
		}
		select {
		case <-u.closing:
			return
		case <-time.After(pollInterval):
		}
	}
}

// restore binds the path again if it is free. It reports whether all is well
// until the directory next changes.
func (u *unixListener) restore() (ok bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, err := os.Lstat(u.abs); err == nil || u.closed {
		return true // The file is our socket, or another program's, which we must not replace.
	}
	socket, err := createSocketFile(u.abs, u.access)
	if err != nil {
		if !u.failing {
			u.log.Error("the socket was removed and cannot be made again: pmcd cannot reconnect",
				"addr", u.path, "uid", os.Geteuid(), "reason", err)
		}
		u.failing = true
		return false
	}
	_ = u.socket.Close()
	u.socket, u.failing = socket, false
	u.log.Debug("the socket was removed and has been made again", "addr", u.path)
	return true
}

func (u *unixListener) current() *socketFile {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.socket
}

// Accept waits on whichever socket is current.
func (u *unixListener) Accept() (net.Conn, error) {
	for {
		socket := u.current()
		conn, err := socket.Accept()
		if err == nil || socket == u.current() {
			return conn, err
		}
	}
}

func (u *unixListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: u.path} }

// Close must be called only once.
func (u *unixListener) Close() error {
	u.mu.Lock()
	u.closed = true
	u.mu.Unlock()
	if close(u.closing); u.events != nil {
		u.events.close()
	}
	<-u.stopped

	// The open socket pins its inode, so no other file can pass for it yet.
	err := removeIfSame(u.abs, u.socket.file)
	if errors.Is(err, fs.ErrPermission) {
		err = nil // we have dropped root; the next run replaces a stale socket
	}
	return errors.Join(err, u.socket.Close())
}
