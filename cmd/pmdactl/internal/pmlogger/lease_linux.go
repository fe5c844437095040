package pmlogger

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// blockConfig makes whoever opens the logger's configuration wait, until unblock
// is called or this process dies. It takes a lease, as fcntl(2) describes, and
// does nothing where the file or its file system allows none.
func (l *Logger) blockConfig() (unblock func()) {
	if os.Geteuid() == 0 {
		// The logger's user chose the path, so this thread opens it with that user's rights.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Setfsuid(l.UID()) // The system call reports no errors.
		defer func() { _ = unix.Setfsuid(0) }()
	}
	fd, err := unix.Open(l.Config, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	for range 50 {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			break
		}
		time.Sleep(10 * time.Millisecond) // Another process has the file open.
	}
	return func() { _ = unix.Close(fd) }
}
