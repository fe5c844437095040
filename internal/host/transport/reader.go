package transport

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// There are two ways to wait for a request, and each is the cheaper at one pace.
//
// Real clients fetch once a second or less. A thread that sleeps in a system call
// then costs most, because on its return the runtime wakes its monitor thread, which
// polls for up to 10 ms. So the goroutine parks in the runtime's poller instead.
//
// When requests come back to back, as from pminfo, the monitor is awake anyway,
// and a blocking read saves the poller's hand-over between threads.
const (
	shortWait   = time.Millisecond
	burstLength = 16 // so many short waits in a row make a burst
)

// A reader waits for requests in whichever way suits their pace. Only one
// goroutine at a time may read, but any may call close.
type reader struct {
	burst      atomic.Bool
	shortWaits int // in a row, up to burstLength

	// The poller calls attempt, which is made once so that a read allocates nothing.
	attempt func(fd uintptr) (done bool)
	buf     []byte
	n       int
	err     error

	mu     sync.Mutex // guards the fields below
	polled *os.File   // a copy of the descriptor, which the poller watches; nil in a burst
	conn   syscall.RawConn
	closed bool
}

func (r *reader) inBurst() bool { return r.burst.Load() }

// read may return EAGAIN or EINTR, and is then to be called again.
func (r *reader) read(fd int, p []byte) (int, error) {
	began := time.Since(epoch)
	defer r.noteWait(fd, began)
	if r.inBurst() {
		return unix.Read(fd, p)
	}
	if conn := r.watch(fd); conn != nil {
		r.buf = p
		err := conn.Read(r.attempt)
		if r.buf = nil; err == nil {
			return r.n, r.err
		}
	}
	if err := await(fd, unix.POLLIN); err != nil {
		return 0, err
	}
	return readNow(fd, p)
}

// epoch lets a wait be timed with the monotonic clock alone, which is quicker.
var epoch = time.Now()

// noteWait begins and ends bursts. The descriptor blocks only within one. Changing
// its mode fails only once it is closed, which the next call will show.
func (r *reader) noteWait(fd int, began time.Duration) {
	if time.Since(epoch)-began > shortWait {
		// A single pause does not end a burst, as the client may have more to ask.
		if r.inBurst() && r.shortWaits < burstLength {
			_ = unix.SetNonblock(fd, true)
			r.burst.Store(false)
		}
		r.shortWaits = 0
		return
	}
	if r.shortWaits = min(r.shortWaits+1, burstLength); r.shortWaits == burstLength && !r.inBurst() {
		r.burst.Store(true)
		r.unwatch() // Otherwise each request would wake the poller's thread as well.
		_ = unix.SetNonblock(fd, false)
	}
}

// watch returns fd as the poller sees it, or nil if that cannot be had.
func (r *reader) watch(fd int) syscall.RawConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn != nil || r.closed {
		return r.conn
	}
	copied, err := duplicate(fd)
	if err != nil {
		return nil
	}
	r.polled = os.NewFile(uintptr(copied), "pmcd")
	r.conn, _ = r.polled.SyscallConn() // It fails only for a nil file.
	r.attempt = func(fd uintptr) bool {
		r.n, r.err = readNow(int(fd), r.buf)
		return !errors.Is(r.err, unix.EAGAIN)
	}
	return r.conn
}

func (r *reader) unwatch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.polled != nil {
		_ = r.polled.Close() // Nothing was written to it.
		r.polled, r.conn = nil, nil
	}
}

// close ends a read that is parked in the poller.
func (r *reader) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.unwatch()
}

// await sleeps until fd is ready for one of the events.
func await(fd int, events int16) error {
	_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, -1)
	return err
}
