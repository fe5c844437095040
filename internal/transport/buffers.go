package transport

import (
	"errors"
	"net"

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
	if c.conn != nil {
		return c.writeEach(parts)
	}
	if !c.out.acquire() {
		return net.ErrClosed
	}
	defer c.out.release()
	c.reclaim()

	lend := c.canLend && worthLending(parts)
	if lend {
		c.loan = append(c.loan, parts...)
		c.lending.Store(true)
		// Lent, called meanwhile, may find the pipe empty for a moment.
		c.splicing.Store(true)
		defer c.splicing.Store(false)
	}
	parts, offset := advance(parts, 0)
	for len(parts) > 0 {
		n, err := c.gather.write(c.out.fd, parts[:min(len(parts), maxParts)], offset, lend)
		if lend && err != nil && !errors.Is(err, unix.EINTR) && !c.out.closed() {
			// A sandbox may forbid vmsplice. Any other fault will show again.
			lend, c.canLend = false, false
			continue
		}
		if err := c.writeError(err); err != nil {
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
// WriteBuffers. It makes a system call only if the last reply was lent.
func (c *Channel) Lent() bool {
	if !c.lending.Load() {
		return false
	}
	if c.splicing.Load() || !c.out.acquire() {
		return true
	}
	defer c.out.release()
	return !pipeIsEmpty(c.out.fd)
}

// reclaim ends the loan if the peer has read it all. Only the writer calls it.
func (c *Channel) reclaim() {
	if c.lending.Load() && !c.Lent() {
		clear(c.loan)
		c.loan = c.loan[:0]
		c.lending.Store(false)
	}
}
