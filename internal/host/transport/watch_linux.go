package transport

import (
	"os"

	"golang.org/x/sys/unix"
)

// dirEvents is an inotify instance.
type dirEvents struct {
	file *os.File
	buf  [4096]byte
}

// openDirEvents returns nil if the user has no inotify instance to spare.
func openDirEvents() *dirEvents {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	return &dirEvents{file: os.NewFile(uintptr(fd), "inotify")}
}

func (e *dirEvents) watch(dir string) error {
	return withDescriptor(e.file, func(fd int) error {
		_, err := unix.InotifyAddWatch(fd, dir, unix.IN_DELETE|unix.IN_MOVED_FROM|unix.IN_DELETE_SELF|unix.IN_MOVE_SELF)
		return err
	})
}

// wait returns after any event. Looking at the path is cheaper than decoding them.
func (e *dirEvents) wait() error {
	_, err := e.file.Read(e.buf[:])
	return err
}

func (e *dirEvents) close() { _ = e.file.Close() }
