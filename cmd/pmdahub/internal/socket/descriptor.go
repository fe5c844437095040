package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// quickReply is how long a thread waits for a reply by itself.
const quickReply = 2 * time.Millisecond

// A descriptor is a non-blocking socket that the runtime's poller watches only while
// someone waits long. Most replies come within microseconds, and waking the poller and
// setting its timer would cost more than all the rest of such a fetch.
//
// It is safe for concurrent use.
type descriptor struct {
	file *os.File
	raw  syscall.RawConn
}

// newDescriptor returns a copy of conn's socket. The poller watches the socket until conn is closed.
func newDescriptor(conn *net.UnixConn) (*descriptor, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	d := new(descriptor)
	number, err := duplicate(raw)
	if err != nil {
		return nil, err
	}
	// NewFile gives the poller any descriptor that is non-blocking at the time.
	err = unix.SetNonblock(number, false)
	d.file = os.NewFile(uintptr(number), "service")
	d.raw, _ = d.file.SyscallConn() // It fails only for a nil file.
	if err = errors.Join(err, unix.SetNonblock(number, true)); err != nil {
		return nil, errors.Join(err, d.file.Close())
	}
	return d, nil
}

func duplicate(raw syscall.RawConn) (number int, err error) {
	controlErr := raw.Control(func(fd uintptr) { number, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) })
	return number, errors.Join(controlErr, err)
}

// close also ends any wait.
func (d *descriptor) close() {
	_ = d.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) }) // The peer may have gone.
	_ = d.file.Close()
}

// awaitHangUp returns when either side has hung up. Unlike a wait to read, it is not woken by each reply.
func (d *descriptor) awaitHangUp() (err error) {
	_ = d.raw.Control(func(fd uintptr) { err = awaitHangUp(fd) }) // It fails only after close.
	return err
}

// hasHungUp waits so many milliseconds for that, or without limit if they are negative.
func hasHungUp(fd uintptr, wait int) bool {
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLHUP}}
	for {
		if _, err := unix.Poll(polled, wait); !errors.Is(err, unix.EINTR) {
			return polled[0].Revents != 0
		}
	}
}

// read reads at least one byte. If alone is set, nothing else needs this thread.
func (d *descriptor) read(p []byte, deadline time.Time, alone bool) (n int, err error) {
	try := func(fd uintptr) (done bool) {
		if n, err = readNow(fd, p); n == 0 && err == nil {
			err = io.EOF
		}
		return !errors.Is(err, unix.EAGAIN)
	}
	done := false
	if err := d.raw.Control(func(fd uintptr) {
		if alone {
			awaitInput(fd, quickReply)
		}
		done = try(fd)
	}); err != nil {
		return 0, err
	}
	if !done {
		if err := d.throughPoller(deadline, func(raw syscall.RawConn) error { return raw.Read(try) }); err != nil {
			return 0, err
		}
	}
	return n, err
}

// write calls try until it is done, waiting for room in between.
func (d *descriptor) write(try func(fd uintptr) (done bool), deadline time.Time) error {
	done := false
	if err := d.raw.Control(func(fd uintptr) { done = try(fd) }); err != nil || done {
		return err
	}
	return d.throughPoller(deadline, func(raw syscall.RawConn) error { return raw.Write(try) })
}

// throughPoller calls wait with a copy of the descriptor that the poller watches.
func (d *descriptor) throughPoller(deadline time.Time, wait func(syscall.RawConn) error) error {
	if time.Until(deadline) <= 0 {
		return os.ErrDeadlineExceeded
	}
	number, err := duplicate(d.raw)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(number), "service")
	defer file.Close()
	if err := file.SetDeadline(deadline); err != nil {
		return err
	}
	raw, _ := file.SyscallConn() // It fails only for a nil file.
	return wait(raw)
}
