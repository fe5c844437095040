package socket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

const (
	smallBuffer = 4 << 10

	// maxUnsent is what a service may leave unread before it is dropped.
	maxUnsent = 8 << 20

	// A large buffer is let go after this many replies that needed little of it.
	keepLargeAcross = 256
)

// A link carries requests to a service, and replies back. It reads only while a
// reply is due, so a service that sends anything else fills only its own socket.
//
// Any goroutine may call post and close. One at a time may call exchange.
type link struct {
	conn *net.UnixConn
	raw  syscall.RawConn
	fd   int

	closing sync.Once
	closed  chan struct{}
	fault   error // why the hub hung up, if it did; set before closed is

	maxReply int
	memory   *memoryShare

	// A reply that missed its deadline is read by the next exchange.
	due       *buffer // where it goes; nil if none is due
	size, got int     // its length, once that is known, and how much has come
	tooBig    bool    // it is read only to be thrown away
	lostReply bool    // one came late, or was too big

	mu     sync.Mutex // guards unsent
	unsent []byte
}

// A buffer is memory for replies of one kind.
type buffer struct {
	bytes  []byte
	smalls int // replies in a row that needed little of it
}

func newLink(conn *net.UnixConn, maxReply int, userBytes *atomic.Int64) *link {
	l := &link{
		conn: conn, closed: make(chan struct{}), maxReply: maxReply,
		memory: &memoryShare{user: userBytes, limit: int64(maxReply) * repliesPerUser},
	}
	l.raw, _ = conn.SyscallConn() // It fails only for a nil connection.
	_ = l.raw.Control(func(fd uintptr) { l.fd = int(fd) })
	return l
}

// close hangs up. With a fault, the service is told that first.
func (l *link) close(fault error) {
	l.closing.Do(func() {
		if l.fault = fault; fault != nil {
			l.post(0, &pdu.Notice{Text: fmt.Sprintf("the hub is hanging up: %.500v", fault)})
		}
		_ = l.conn.Close()
		l.memory.end()
		close(l.closed)
	})
}

// drop closes the link, and returns the error for the request in hand.
func (l *link) drop(fault error) error {
	l.close(fault)
	return services.ErrGone
}

// queue adds a message to those that the next request will send.
func (l *link) queue(from int32, m pdu.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent = pdu.Append(l.unsent, from, m)
}

// post sends a message that has no answer, as far as it can without waiting.
func (l *link) post(from int32, m pdu.Message) {
	l.queue(from, m)
	_ = l.raw.Control(func(fd uintptr) { l.writeSome(fd) })
}

// writeSome reports whether nothing is left to wait for. A failure shows in reading.
func (l *link) writeSome(fd uintptr) (done bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unsent) > 0 {
		n, err := unix.Write(int(fd), l.unsent)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN) && len(l.unsent) <= maxUnsent:
			return false
		case err != nil:
			_ = unix.Shutdown(int(fd), unix.SHUT_RDWR)
			l.unsent = nil
		case n == len(l.unsent):
			l.unsent = l.unsent[:0]
		default:
			l.unsent = l.unsent[n:]
		}
	}
	return true
}

// catchUp reads a reply that is overdue, since without request ids it would pass
// for the next one. It reports whether any reply was lost since it was last called.
func (l *link) catchUp(deadline time.Time) (lost bool, err error) {
	if l.due != nil {
		if _, err := l.await(deadline); err != nil && !errors.Is(err, services.ErrLimit) {
			return false, err
		}
		l.lostReply = true
	}
	lost, l.lostReply = l.lostReply, false
	return lost, nil
}

// exchange sends what is queued, which ends in a request, and returns the reply. That
// is valid until b is next used. No reply may be overdue.
func (l *link) exchange(b *buffer, deadline time.Time) (pdu.PDU, error) {
	l.due, l.size, l.got, l.tooBig = b, 0, 0, false
	if b.bytes == nil || b.smalls >= keepLargeAcross {
		l.release(b)
		b.bytes = make([]byte, smallBuffer)
	}
	return l.await(deadline)
}

// release lets go of a buffer's memory.
func (l *link) release(b *buffer) {
	l.memory.add(-max(len(b.bytes)-smallBuffer, 0))
	*b = buffer{}
}

func (l *link) await(deadline time.Time) (pdu.PDU, error) {
	err := l.flush(deadline)
	if err == nil {
		err = l.read(deadline)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, services.ErrLate
	case errors.Is(err, pdu.ErrMalformed):
		return nil, l.drop(err)
	case err != nil:
		return nil, l.drop(nil)
	}
	b := l.due
	if l.due = nil; l.tooBig {
		l.lostReply = true
		return nil, fmt.Errorf("a reply is refused, as it is over %d bytes or its user's are over %d together: %w",
			l.maxReply, l.memory.limit, services.ErrLimit)
	}
	if b.smalls++; len(b.bytes) == smallBuffer || l.size > len(b.bytes)/4 {
		b.smalls = 0
	}
	return b.bytes[:l.size], nil
}

func (l *link) flush(deadline time.Time) error {
	done := false
	if err := l.raw.Control(func(fd uintptr) { done = l.writeSome(fd) }); err != nil || done {
		return err
	}
	_ = l.conn.SetWriteDeadline(deadline)
	return l.raw.Write(l.writeSome)
}

// read reads the rest of the reply that is due.
func (l *link) read(deadline time.Time) error {
	_ = l.conn.SetReadDeadline(deadline)
	defer l.conn.SetReadDeadline(time.Time{}) //nolint:errcheck // A closed connection needs none.
	for l.size == 0 || l.got < l.size {
		n, err := l.conn.Read(l.room())
		if err != nil {
			return err
		}
		if l.got += n; l.size == 0 && l.got >= pdu.HeaderSize {
			size := binary.BigEndian.Uint32(l.due.bytes)
			if size < pdu.HeaderSize || size > pdu.MaxResult {
				return fmt.Errorf("%w: the bytes %q do not begin a reply", pdu.ErrMalformed, l.due.bytes[:pdu.HeaderSize])
			}
			l.size, l.tooBig = int(size), int(size) > l.maxReply
		}
	}
	if l.got > l.size {
		return fmt.Errorf("%w: more follows a reply", pdu.ErrMalformed)
	}
	return nil
}

// room returns where the next bytes go. Memory grows only as they arrive, so a false
// length reserves nothing.
func (l *link) room() []byte {
	b := l.due
	if !l.tooBig && l.got == len(b.bytes) {
		// A little to spare saves copying all of it when the next reply is longer.
		size := min(l.size+l.size/16, 8*len(b.bytes))
		if l.tooBig = !l.memory.add(size - len(b.bytes)); !l.tooBig {
			b.bytes = append(make([]byte, 0, size), b.bytes...)[:size]
		}
	}
	if l.tooBig {
		return b.bytes
	}
	return b.bytes[l.got:]
}

// A memoryShare is one link's part of the memory that its user's replies may take.
type memoryShare struct {
	user  *atomic.Int64
	limit int64

	mu    sync.Mutex // guards the fields below
	held  int64
	ended bool
}

// add reports false, and takes nothing, if there is no room.
func (m *memoryShare) add(bytes int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended || bytes > 0 && m.user.Load()+int64(bytes) > m.limit {
		return false
	}
	m.held += int64(bytes)
	m.user.Add(int64(bytes))
	return true
}

func (m *memoryShare) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.user.Add(-m.held)
	m.held, m.ended = 0, true
}
