package pmda

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Client is one of pmcd's clients, such as a running pmlogger, for as long as
// it stays connected. Its methods may be called from any goroutine.
//
// pmcd says who a client is only if [Agent.Credentials] or [Agent.Containers]
// is set, and only as far as it knows: one that comes over plain TCP is
// anonymous. A nil Client is anonymous too.
//
// A Client has no exported fields, and comes only from [ClientFrom] and [Metric.Allow].
type Client client.Client

func (c *Client) inner() *client.Client { return (*client.Client)(c) }

// ClientFrom returns the client on whose behalf a callback was given ctx, or nil
// for any other context.
func ClientFrom(ctx context.Context) *Client { return (*Client)(client.Identify(ctx)) }

// ID returns pmcd's number for the client, for logs, or -1 for nil. Numbers are
// soon reused, so keep state in a [PerClient] rather than under them.
func (c *Client) ID() int {
	if c == nil {
		return -1
	}
	return c.inner().Number()
}

// Done returns a channel that is closed when the client has left.
func (c *Client) Done() <-chan struct{} {
	if c == nil {
		return nil
	}
	return c.inner().Context().Done()
}

// UserID returns the client's user id, if it is known.
func (c *Client) UserID() (id int, known bool) { return c.numericAttribute(pdu.AttrUserID) }

// GroupID returns the client's group id, if it is known.
func (c *Client) GroupID() (id int, known bool) { return c.numericAttribute(pdu.AttrGroupID) }

// ProcessID returns the client's process id, if it is known.
func (c *Client) ProcessID() (id int, known bool) { return c.numericAttribute(pdu.AttrProcessID) }

// UserName returns the name under which the client authenticated to pmcd, or "".
func (c *Client) UserName() string { return c.inner().Attribute(pdu.AttrUser) }

// Container returns the name of the container that the client asks about, or "".
func (c *Client) Container() string { return c.inner().Attribute(pdu.AttrContainer) }

func (c *Client) numericAttribute(key int32) (int, bool) {
	n, err := strconv.Atoi(c.inner().Attribute(key))
	if err != nil {
		return -1, false // A careless caller would take 0 for root.
	}
	return n, true
}

// A Container is what PCP's root agent, pmdaroot, knows of a container.
//
// To enter its namespaces, start a goroutine and lock that to its thread. The
// goroutine that runs a callback goes on to run others.
type Container struct {
	PID      int // of its first process, through which its namespaces can be entered
	Hostname string
	Cgroup   string // its path below the cgroup mount, without a leading slash
}

// LookupContainer asks pmdaroot about the container that the client names. It
// needs [Agent.Containers]. If the client names none, or one that does not
// exist, the error wraps [pcp.ErrNoContainer].
func (c *Client) LookupContainer(ctx context.Context) (Container, error) {
	name := c.Container()
	if name == "" {
		return Container{}, fmt.Errorf("pmda: the client names no container: %w", pcp.ErrNoContainer)
	}
	found, err := c.inner().Pmdaroot().Lookup(ctx, name)
	if err != nil {
		return Container{}, fmt.Errorf("pmda: %w", err)
	}
	return Container{PID: found.PID, Hostname: found.Hostname, Cgroup: found.Cgroup}, nil
}

// A PerClient holds a T for each client, which starts as the zero value and is
// dropped when that client leaves. The zero PerClient is ready to use and must
// not be copied afterwards. It is safe for concurrent use, but a T that several
// sources share needs its own lock.
type PerClient[T any] struct {
	_ sync.Mutex // gives each PerClient an address of its own, and has vet catch copies
}

// Get returns the T of the client in ctx. With no client it returns a new one.
func (p *PerClient[T]) Get(ctx context.Context) *T { return client.Local[T](client.Identify(ctx), p) }
