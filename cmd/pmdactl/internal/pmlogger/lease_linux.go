package pmlogger

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// block makes whoever opens a file wait, until unblock is called, two seconds have passed or this
// process dies. It takes a lease, as fcntl(2) describes, and does nothing where none is allowed.
func block(path string) (unblock func()) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	for range 50 {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			break
		}
		time.Sleep(10 * time.Millisecond) // Another process has the file open.
	}
	unblock = sync.OnceFunc(func() { _ = unix.Close(fd) })
	time.AfterFunc(2*time.Second, unblock)
	return unblock
}
