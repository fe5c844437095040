package transport

import (
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/host/account"
)

func TestSocketModeAndOwner(t *testing.T) {
	for _, umask := range []int{0, 0o077} {
		old := syscall.Umask(umask)
		l := listen(t, Options{Kind: Unix, Owner: "nobody"})
		syscall.Umask(old)
		info, err := os.Lstat(l.String())
		must(t, err)
		want := os.Geteuid()
		if nobody, err := account.UID("nobody"); err == nil && want == 0 {
			want = nobody
		}
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != fs.ModeSocket|0o660 || owner != want {
			t.Errorf("umask %#o: mode %v, owner %d; want 0660, %d", umask, info.Mode(), owner, want)
		}
	}
}

func TestWhatThePathHolds(t *testing.T) {
	dir := socketDir(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir + "/stale"})
	must(t, err)
	stale.SetUnlinkOnClose(false)
	must(t, stale.Close(), os.WriteFile(dir+"/file", []byte("precious"), 0o600),
		os.Symlink("stale", dir+"/link"), os.Mkdir(dir+"/dir", 0o700))
	live, err := net.Listen("unix", dir+"/live")
	must(t, err)
	defer live.Close()

	for name, want := range map[string]error{"file": fs.ErrExist, "link": fs.ErrExist, "dir": fs.ErrExist, "live": syscall.EADDRINUSE} {
		path := dir + "/" + name
		before, _ := os.Lstat(path)
		_, err := Listen(Options{Kind: Unix, Addr: path})
		if after, _ := os.Lstat(path); !errors.Is(err, want) || !os.SameFile(before, after) {
			t.Errorf("%s: %v; want %v and the file untouched", name, err, want)
		}
	}
	dial(t, dir+"/live", "first")
	peer, err := live.Accept()
	must(t, err)
	defer peer.Close()
	if _, err := peer.Read(make([]byte, 1)); err != nil {
		t.Errorf("the live socket's owner met another peer first: %v", err)
	}
	connect(t, listen(t, Options{Kind: Unix, Addr: dir + "/stale"}), dir+"/stale")
}

func awaitSocket(t *testing.T, path string) {
	t.Helper()
	for start := time.Now(); time.Since(start) < testTimeout; time.Sleep(time.Millisecond) {
		if conn, err := net.Dial("unix", path); err == nil {
			must(t, conn.Close())
			return
		}
	}
	t.Fatal("the socket did not come back")
}

func TestSocketComesBack(t *testing.T) {
	dir := socketDir(t)
	path := dir + "/s"
	l := listen(t, Options{Kind: Unix, Addr: path})
	for _, remove := range []func() error{
		func() error { return os.Remove(path) },
		func() error { return os.Remove(path) },
		func() error { return os.Rename(path, dir+"/moved") },
		func() error { return errors.Join(os.Rename(dir, socketDir(t)+"/old"), os.Mkdir(dir, 0o700)) },
		func() error { return os.Remove(path) },
	} {
		must(t, remove())
		awaitSocket(t, path)
		connect(t, l, path)
	}
	must(t, l.Close())
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Close: %v", err)
	}
}

func TestCloseSparesASuccessor(t *testing.T) {
	l := listen(t, Options{Kind: Unix})
	path := l.String()
	successor, err := net.Listen("unix", path+"2")
	must(t, err, os.Rename(path+"2", path), l.Close())
	defer successor.Close()
	dial(t, path, "")
}

func TestSocketComesBackWithoutEvents(t *testing.T) {
	path := socketDir(t) + "/s"
	socket, err := createSocketFile(path, socketAccess{})
	must(t, err)
	u := &unixListener{abs: path, socket: socket, log: slog.Default(), closing: make(chan struct{}), stopped: make(chan struct{})}
	go u.keepBound()
	for range 2 {
		must(t, os.Remove(path))
		awaitSocket(t, path)
	}
	must(t, u.Close())
}
