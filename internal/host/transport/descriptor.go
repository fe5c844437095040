package transport

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A descriptor is a file descriptor that may be closed while other
// goroutines use it. Its last user releases the number, so that no system call
// can reach an unrelated file that was given the same one.
type descriptor struct {
	fd    int
	state atomic.Int32 // the number of users, plus closing
}

const closing = 1 << 30

// acquire reports whether the descriptor is open. If so, it stays valid until release.
func (d *descriptor) acquire() bool {
	for {
		state := d.state.Load()
		if state&closing != 0 {
			return false
		}
		if d.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

func (d *descriptor) release() {
	if d.state.Add(-1) == closing {
		_ = unix.Close(d.fd) // nothing is buffered, and nobody is left to tell
	}
}

func (d *descriptor) closed() bool { return d.state.Load()&closing != 0 }

// close closes the descriptor. If it is in use, interrupt is called to end the
// system calls that are blocked on it.
func (d *descriptor) close(interrupt func(fd int)) {
	if !d.acquire() {
		return
	}
	defer d.release()
	if state := d.state.Or(closing); state&closing == 0 && state > 1 {
		interrupt(d.fd)
	}
}

// duplicate returns a copy of fd that child processes do not inherit.
func duplicate(fd int) (int, error) {
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
}

// takeOver is duplicate for a descriptor that the caller alone will use: the
// original becomes non-blocking too.
func takeOver(fd int) (*descriptor, error) {
	fd, err := duplicate(fd)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return &descriptor{fd: fd}, nil
}
