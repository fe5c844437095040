package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Channel is one connection to pmcd.
//
// It makes its own system calls, to wake as few threads as it can, and does not
// allocate. Child processes do not inherit it, and writing after the peer has
// gone is an error, not a fatal SIGPIPE.
//
// One goroutine may read while another writes. Close and Lent may be called
// from any goroutine. After Close, reads and writes return [net.ErrClosed].
type Channel struct {
	kind Kind
	addr string

	in, out *descriptor // one and the same for a socket
	conn    net.Conn    // instead of in and out, if there is no descriptor to take over

	reader  reader
	gather  gatherer
	tracked *peer // nil unless a Listener accepted the channel

	canLend bool // out is a pipe that takes pages by reference
	loan    loan
}

// newSocketChannel takes over conn, which must not be used afterwards.
func newSocketChannel(conn net.Conn, kind Kind, addr string) (*Channel, error) {
	c := &Channel{kind: kind, addr: addr}
	var socket syscall.Conn
	switch conn := conn.(type) {
	case *net.TCPConn:
		socket = conn
	case *net.UnixConn:
		socket = conn
	default: // in memory, or wrapped in something that must see the bytes
		c.conn = conn
		return c, nil
	}
	defer conn.Close()
	err := withDescriptor(socket, func(fd int) (err error) {
		c.in, err = takeOver(fd)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("take over the connection: %w", err)
	}
	if c.out = c.in; kind == Unix {
		// A reply that fits needs no wait. The kernel caps the size, and a small buffer is only slower.
		_ = unix.SetsockoptInt(c.out.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20)
	}
	return c, nil
}

func withDescriptor(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := raw.Control(func(fd uintptr) { useErr = use(int(fd)) }); err != nil {
		return err
	}
	return useErr
}

// Kind returns the type of the connection.
func (c *Channel) Kind() Kind { return c.kind }

// String returns the address at which pmcd reached the agent.
func (c *Channel) String() string { return c.addr }

// InMemory reports whether the channel has no descriptor of its own.
func (c *Channel) InMemory() bool { return c.conn != nil }

// InBurst reports whether requests are coming back to back.
func (c *Channel) InBurst() bool { return c.reader.inBurst() }

// Read implements [io.Reader].
func (c *Channel) Read(p []byte) (int, error) {
	n, err := c.read(p)
	if n > 0 && c.tracked != nil {
		c.tracked.noteRead()
	}
	return n, err
}

func (c *Channel) read(p []byte) (int, error) {
	if c.conn != nil {
		n, err := c.conn.Read(p)
		return n, connError(err)
	}
	if !c.in.acquire() {
		return 0, net.ErrClosed
	}
	defer c.in.release()
	for {
		n, err := c.reader.read(c.in.fd, p)
		switch {
		case c.in.closed():
			return 0, net.ErrClosed
		case n > 0 || len(p) == 0:
			return max(n, 0), nil
		case err == nil || errors.Is(err, unix.ECONNRESET): // a reset is a peer that left a reply unread
			return 0, io.EOF
		case !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN):
			return 0, fmt.Errorf("read from %s: %w", c.addr, err)
		}
	}
}

// Write implements [io.Writer]. It copies p, with one system call if the
// kernel has room.
func (c *Channel) Write(p []byte) (int, error) {
	if c.conn != nil {
		n, err := c.conn.Write(p)
		return n, connError(err)
	}
	if !c.out.acquire() {
		return 0, net.ErrClosed
	}
	defer c.out.release()
	written := 0
	for written < len(p) {
		n, err := write(c.out.fd, p[written:], c.InBurst())
		written += max(n, 0)
		if err := c.afterWrite(err); err != nil {
			return written, err
		}
	}
	return written, nil
}

// afterWrite returns nil once writing can go on after a system call returned err.
func (c *Channel) afterWrite(err error) error {
	if errors.Is(err, unix.EAGAIN) {
		err = await(c.out.fd, unix.POLLOUT)
	}
	switch {
	case c.out.closed():
		return net.ErrClosed
	case err == nil || errors.Is(err, unix.EINTR):
		return nil
	}
	return fmt.Errorf("write to %s: %w", c.addr, err)
}

// connError makes an in-memory connection report its closing as a socket does.
func connError(err error) error {
	if errors.Is(err, io.ErrClosedPipe) {
		return net.ErrClosed
	}
	return err
}

// Close closes the channel and ends any Read or Write in progress, except on a
// pipe outside Linux, where they end when pmcd next acts. It never blocks and
// may be called more than once.
func (c *Channel) Close() error {
	if c.tracked != nil {
		c.tracked.remove()
	}
	switch {
	case c.conn != nil:
		return c.conn.Close()
	case c.in == c.out:
		c.in.close(interruptSocket)
	default:
		c.out.close(interruptPipe)
		c.in.close(interruptPipe)
	}
	c.reader.close()
	return nil
}

func interruptSocket(fd int) {
	_ = unix.Shutdown(fd, unix.SHUT_RDWR) // fails only if the peer has gone, which ends the calls too
}
