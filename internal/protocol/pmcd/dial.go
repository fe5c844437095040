package pmcd

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// clientLimit is how long PCP's own clients wait: pmcd may itself be waiting
// for an agent.
const clientLimit = 2 * AnswerLimit

// A daemon is a client's end of the connection to a real pmcd.
type daemon struct {
	link    *link
	timeout time.Duration

	mu       sync.Mutex // guards the link and profiled, and is held for the whole of a request
	profiled bool
}

// Dial connects to a real pmcd as a client; network is "unix" or "tcp". Of the
// options, it uses Timeout, which here defaults to 10 s, and Trace.
func Dial(ctx context.Context, network, address string, o Options) (*Client, error) {
	timeout := cmp.Or(o.Timeout, clientLimit)
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("reaching pmcd: %w", err)
	}
	d := &daemon{link: newLink(conn, o.Trace), timeout: timeout}
	if err := d.link.within(ctx, timeout, "handshake", func() error { return d.handshake(network) }); err != nil {
		return nil, fmt.Errorf("pmcd at %s: %w", address, err)
	}
	return &Client{peer: d}, nil
}

func (d *daemon) handshake(network string) error {
	p, err := d.link.receive()
	if err != nil {
		return err
	}
	m, _ := pdu.Decode(p)
	greeting, ok := m.(*pdu.Error)
	if !ok {
		return fmt.Errorf("%w: the peer is no pmcd, it began with %v", ErrOutOfStep, p.Type())
	}
	if code := greeting.Code; code < 0 {
		// A greeting numbers its errors from -1000, as the first protocol did.
		const oldBase = -1000
		if pcp.ErrGeneric < code && code <= oldBase {
			code += pcp.ErrGeneric - oldBase
		}
		return code
	}
	flags := uint16(greeting.Server) & pdu.FlagCredsRequired
	if flags != 0 && network != "unix" {
		return fmt.Errorf("it requires credentials, so use its unix socket: %w", pcp.ErrPermission)
	}
	return d.link.send(0, &pdu.Creds{Version: pdu.Version, Flags: flags})
}

func (d *daemon) leave(*Client) { d.link.close() }

func (d *daemon) ask(ctx context.Context, c *Client, request pdu.Message, want pdu.Type) (pdu.Message, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var answer pdu.PDU
	err := d.link.within(ctx, d.timeout, request.Type().String(), func() (err error) {
		if err := d.sendProfile(c, request.Type()); err != nil {
			return err
		}
		if err := d.link.send(0, request); err != nil {
			return err
		}
		for {
			if answer, err = d.link.receive(); err != nil || want != pdu.TypeResult || codeOf(answer) <= 0 {
				return err
			}
			c.changes.Or(uint32(codeOf(answer)))
		}
	})
	if err != nil {
		return nil, err
	}
	m, err := expect(answer, want)
	if result, ok := m.(*pdu.Result); ok {
		err = checkCount(request, result)
	}
	return m, err
}

func (d *daemon) sendProfile(c *Client, request pdu.Type) error {
	if request != pdu.TypeFetch {
		return nil
	}
	profile, changed := c.takeProfile()
	if d.profiled && !changed {
		return nil
	}
	d.profiled = true
	return d.link.send(0, profile)
}
