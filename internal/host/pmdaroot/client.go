// Package pmdaroot asks PCP's privileged helper, pmdaroot, about containers.
package pmdaroot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/pmdago/pmda/pcp"
)

// replyTimeout is how long pmdaroot may stay silent before the connection is given up.
const replyTimeout = 30 * time.Second

// Container is what pmdaroot knows about a running container.
type Container struct {
	PID      int // of its first process, as the host sees it
	Hostname string
	Cgroup   string // without a leading slash
}

// A Client talks to pmdaroot's socket. It is safe for concurrent use.
//
// Dialling usually takes root, which an agent gives up. So the Client holds on
// to its connection: a caller whose context ends leaves the exchange to finish
// in the background. It dials again only once the connection has broken.
type Client struct {
	socket string
	open   context.Context // ends at Close
	close  context.CancelFunc

	busy        chan struct{} // a lock that a caller can give up waiting for; guards the fields below
	conn        net.Conn
	stopClosing func() bool
	features    int32
}

// New returns a Client for the socket, usually $PCP_VAR_DIR/pmcd/root.socket. It does no I/O.
func New(socket string) *Client {
	c := &Client{socket: socket, busy: make(chan struct{}, 1)}
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Connect dials now, unless already connected. Call it before dropping privileges.
func (c *Client) Connect(ctx context.Context) error { return c.exclusively(ctx, c.connect) }

// Lookup finds a container by name or id. For an unknown one the error wraps [pcp.ErrNoContainer].
func (c *Client) Lookup(ctx context.Context, container string) (Container, error) {
	// pmdaroot hangs up on a name that it cannot take.
	if container == "" || len(container) > maxName || strings.Contains(container, "\x00") {
		return Container{}, fmt.Errorf("container %.40q: a name has 1 to %d bytes and no NUL: %w", container, maxName, pcp.ErrNoContainer)
	}
	var found Container
	err := c.exclusively(ctx, func() (err error) {
		wasConnected := c.conn != nil
		if found, err = c.lookup(container); wasConnected && c.conn == nil {
			found, err = c.lookup(container) // pmdaroot may have restarted since the last one
		}
		return err
	})
	if err != nil {
		return Container{}, fmt.Errorf("container %q: %w", container, err)
	}
	return found, nil
}

// Close ends the connection and fails all calls, now and later. It returns once
// any exchange in the background has ended.
func (c *Client) Close() {
	c.close()
	c.busy <- struct{}{}
	defer func() { <-c.busy }()
	if c.conn != nil {
		c.hangUp()
	}
}

// exclusively runs exchange with the lock held, and waits for it until ctx ends.
func (c *Client) exclusively(ctx context.Context, exchange func() error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("pmdaroot at %s: %w", c.socket, err)
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		err := exchange()
		<-c.busy
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) connect() error {
	if c.open.Err() != nil {
		return net.ErrClosed
	}
	if c.conn != nil {
		return nil
	}
	conn, err := (&net.Dialer{Timeout: replyTimeout}).DialContext(c.open, "unix", c.socket)
	if err != nil {
		return err
	}
	c.conn, c.stopClosing = conn, context.AfterFunc(c.open, func() { conn.Close() })
	greeting, err := c.exchange(nil, typeGreeting)
	if err == nil && greeting.status < 0 {
		c.hangUp()
		err = greeting.status
	}
	c.features = greeting.number
	return err
}

func (c *Client) lookup(container string) (Container, error) {
	if err := c.connect(); err != nil {
		return Container{}, err
	}
	pid, err := c.ask(featurePID, typePID, container)
	if err != nil {
		return Container{}, fmt.Errorf("asking for the process id: %w", err)
	}
	hostname, err := c.ask(featureHostname, typeHostname, container)
	if err != nil {
		return Container{}, fmt.Errorf("asking for the host name: %w", err)
	}
	cgroup, err := c.ask(featureCgroup, typeCgroup, container)
	if err != nil {
		return Container{}, fmt.Errorf("asking for the cgroup: %w", err)
	}
	return Container{PID: int(pid.number), Hostname: hostname.name, Cgroup: cgroup.name}, nil
}

func (c *Client) ask(feature int32, kind uint32, container string) (message, error) {
	if c.features&feature == 0 {
		return message{}, errors.ErrUnsupported
	}
	answer, err := c.exchange(message{kind: kind, name: container}.encode(), kind+1)
	if err == nil && answer.status < 0 {
		err = answer.status
	}
	return answer, err
}

// exchange sends request, if there is one, and reads a message of the wanted
// kind. After any failure the stream cannot be trusted, so it hangs up.
func (c *Client) exchange(request []byte, want uint32) (answer message, err error) {
	defer func() {
		if err != nil {
			c.hangUp()
		}
	}()
	if err := c.conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return answer, err
	}
	if request != nil {
		if _, err := c.conn.Write(request); err != nil {
			return answer, err
		}
	}
	if answer, err = readMessage(c.conn); err == nil && answer.kind != want {
		err = fmt.Errorf("got a message of type %#x, not %#x", answer.kind, want)
	}
	return answer, err
}

func (c *Client) hangUp() {
	c.stopClosing()
	c.conn.Close()
	c.conn = nil
}
