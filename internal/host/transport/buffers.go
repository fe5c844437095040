package transport

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// maxParts is the most buffers that one system call takes (IOV_MAX).
	maxParts = 1024

	// Lending pays when the copy saved outweighs pinning the pages. Each part
	// also takes at least one of the pipe's 256 slots, however short it is.
	minLoanSize     = 32 << 10
	minLoanPartSize = 2 << 10
)

// WriteBuffers writes the parts in order, however many there are. It does not
// modify the slice.
//
// On a Linux pipe a large reply is not copied: the pipe refers to the caller's
// memory, which must not change while [Channel.Lent] reports true.
func (c *Channel) WriteBuffers(parts [][]byte) error {
	if c.conn != nil || len(parts) == 1 && len(parts[0]) < minLoanSize {
		return c.writeEach(parts)
	}
	if !c.out.acquire() {
		return net.ErrClosed
	}
	defer c.out.release()

	lend := c.canLend && worthLending(parts)
	if lend {
		c.Lent() // ends an earlier loan, if it can
		c.loan.begin(parts)
		defer c.loan.written()
	}
	parts, offset := advance(parts, 0)
	for len(parts) > 0 {
		n, err := c.gather.write(c.out.fd, parts[:min(len(parts), maxParts)], offset, lend, c.InBurst())
		if lend && err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) && !c.out.closed() {
			// A sandbox may forbid vmsplice. Any other fault will show again.
			lend, c.canLend = false, false
			continue
		}
		if err := c.afterWrite(err); err != nil {
			return err
		}
		parts, offset = advance(parts, offset+max(n, 0))
	}
	return nil
}

func (c *Channel) writeEach(parts [][]byte) error {
	for _, part := range parts {
		if len(part) == 0 {
			continue // net.Pipe would wait for a reader even so
		}
		if _, err := c.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func worthLending(parts [][]byte) bool {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	return size >= minLoanSize && size/len(parts) >= minLoanPartSize
}

// advance skips n bytes. It returns the parts that are left, and the offset of
// the next byte in the first of them.
func advance(parts [][]byte, n int) (rest [][]byte, offset int) {
	for len(parts) > 0 && n >= len(parts[0]) {
		n -= len(parts[0])
		parts = parts[1:]
	}
	return parts, n
}

// Lent reports whether the kernel may still refer to memory that was passed to
// WriteBuffers. If not, the channel lets go of it too. Lent makes a system call
// only while a loan is outstanding.
func (c *Channel) Lent() bool {
	if !c.loan.outstanding.Load() {
		return false
	}
	if !c.out.acquire() {
		return true
	}
	defer c.out.release()
	return !c.loan.settle(c.out.fd)
}

// A loan is memory that a pipe may refer to.
type loan struct {
	outstanding atomic.Bool

	mu      sync.Mutex // guards the fields below
	parts   [][]byte   // kept from the garbage collector
	writing bool       // an empty pipe does not yet mean that all was read
}

func (l *loan) begin(parts [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parts, l.writing = append(l.parts, parts...), true
	l.outstanding.Store(true)
}

func (l *loan) written() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing = false
}

// settle ends the loan if the peer has read all of it.
func (l *loan) settle(pipe int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writing || !pipeIsEmpty(pipe) {
		return false
	}
	clear(l.parts)
	l.parts = l.parts[:0]
	l.outstanding.Store(false)
	return true
}
