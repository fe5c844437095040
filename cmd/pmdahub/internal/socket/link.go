package socket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/quota"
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
	socket *descriptor

	closing sync.Once
	fault   error // why the hub hung up, if it did; read it only after close

	maxReply int
	memory   *quota.Quota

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

// close hangs up. With a fault, the service is told that first.
func (l *link) close(fault error) {
	l.closing.Do(func() {
		if l.fault = fault; fault != nil {
			l.post(0, &pdu.Notice{Text: fmt.Sprintf("the hub is hanging up: %.500v", fault)})
		}
		l.socket.close()
	})
}

// awaitEnd returns when either side has hung up.
func (l *link) awaitEnd() {
	if err := l.socket.awaitHangUp(); err != nil {
		l.close(fmt.Errorf("the connection cannot be watched: %w", err))
	}
	l.close(nil)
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
	_ = l.socket.write(l.writeSome, time.Time{})
}

// writeSome reports whether nothing is left to wait for. A failure shows in reading.
func (l *link) writeSome(fd uintptr) (done bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unsent) > 0 {
		n, err := writeNow(fd, l.unsent)
		switch {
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
func (l *link) catchUp(call services.Call) (lost bool, err error) {
	if l.due != nil {
		if _, err := l.await(call); err != nil && !errors.Is(err, services.ErrLimit) {
			return false, err
		}
		l.lostReply = true
	}
	lost, l.lostReply = l.lostReply, false
	return lost, nil
}

// exchange sends what is queued, which ends in a request, and returns the reply. That
// is valid until b is next used. No reply may be overdue.
func (l *link) exchange(b *buffer, call services.Call) (pdu.PDU, error) {
	l.due, l.size, l.got, l.tooBig = b, 0, 0, false
	if b.bytes == nil || b.smalls >= keepLargeAcross {
		l.release(b)
		b.bytes = make([]byte, smallBuffer)
	}
	return l.await(call)
}

// release lets go of a buffer's memory.
func (l *link) release(b *buffer) {
	l.memory.Release(quota.Amount{quota.Bytes: max(len(b.bytes)-smallBuffer, 0)})
	*b = buffer{}
}

func (l *link) await(call services.Call) (pdu.PDU, error) {
	err := l.socket.write(l.writeSome, call.Deadline)
	if err == nil {
		err = l.read(call)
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
		return nil, fmt.Errorf("a reply is refused, as it is over %d bytes or its user's are too large together: %w", l.maxReply, services.ErrLimit)
	}
	if b.smalls++; len(b.bytes) == smallBuffer || l.size > len(b.bytes)/4 {
		b.smalls = 0
	}
	return b.bytes[:l.size], nil
}

// read reads the rest of the reply that is due.
func (l *link) read(call services.Call) error {
	for l.size == 0 || l.got < l.size {
		if l.got > 0 && time.Now().After(call.Deadline) { // A reply may trickle in.
			return os.ErrDeadlineExceeded
		}
		n, err := l.socket.read(l.room(), call.Deadline, call.Alone)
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
		if l.tooBig = l.memory.Take(quota.Amount{quota.Bytes: size - len(b.bytes)}) != nil; !l.tooBig {
			b.bytes = append(make([]byte, 0, size), b.bytes...)[:size]
		}
	}
	if l.tooBig {
		return b.bytes
	}
	return b.bytes[l.got:]
}
