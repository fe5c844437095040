package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/pmdago/pmda/internal/protocol/about"
)

// ErrNotAdmitted is the error for a user who may not look inside the agent.
var ErrNotAdmitted = errors.New("only root and the agent's own user may look inside it")

// A Conn is a connection to an agent's diagnostic socket, good for one request.
type Conn struct {
	net.Conn
	replies *json.Decoder
}

// Dial connects to the address that an agent has given. Until the connection is
// closed, the agent times all of its collectors.
func Dial(ctx context.Context, address string) (*Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
	if err != nil {
		return nil, fmt.Errorf("%w: the agent may be in another network namespace", err)
	}
	c := &Conn{conn, json.NewDecoder(conn)}
	if _, err = c.receive(ctx, 0); errors.Is(err, io.EOF) {
		err = ErrNotAdmitted
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Collectors returns the record of each collector.
func (c *Conn) Collectors(ctx context.Context) ([]about.Collector, error) {
	answer, err := c.ask(ctx, request{Kind: Collectors})
	return answer.Collectors, err
}

// Profile returns the stacks as text, or a profile for pprof. The duration is that of a CPU profile.
func (c *Conn) Profile(ctx context.Context, kind Kind, duration time.Duration) ([]byte, error) {
	answer, err := c.ask(ctx, request{kind, duration})
	return answer.Data, err
}

func (c *Conn) ask(ctx context.Context, r request) (reply, error) {
	if err := json.NewEncoder(c).Encode(r); err != nil {
		return reply{}, err
	}
	return c.receive(ctx, r.Duration)
}

func (c *Conn) receive(ctx context.Context, work time.Duration) (answer reply, err error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	_ = c.SetReadDeadline(time.Now().Add(work + peerTimeout))
	if err := c.replies.Decode(&answer); err != nil {
		return reply{}, cmp.Or(context.Cause(ctx), err)
	}
	if answer.Error != "" {
		return reply{}, errors.New(answer.Error)
	}
	return answer, nil
}
