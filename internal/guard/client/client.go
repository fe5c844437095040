// Package client holds what an agent knows of each of pmcd's clients.
package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/pmdaroot"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A Client is one of pmcd's clients, for as long as it stays connected. It has
// no exported field, because pmda.Client is defined as this type.
type Client struct {
	number   int
	pmdaroot *pmdaroot.Client
	ctx      context.Context
	end      context.CancelFunc

	round         guard.Round // only the session touches it
	identified    atomic.Bool
	fetchContext  guard.ReusedContext      // only the fetch in progress touches it
	locals        sync.Map                 // from the key given to Local to its *T
	requestLocals atomic.Pointer[sync.Map] // likewise for RequestLocal; nil until that is called

	mu         sync.Mutex // guards attributes
	attributes map[int32]string
}

type contextKey struct{}

// New returns the client with pmcd's number. It ends with ctx at the latest.
func New(ctx context.Context, number int, root *pmdaroot.Client) *Client {
	c := &Client{number: number, pmdaroot: root}
	c.ctx, c.end = context.WithCancel(context.WithValue(ctx, contextKey{}, c))
	return c
}

// From returns the client that ctx carries, or nil.
func From(ctx context.Context) *Client {
	c, _ := ctx.Value(contextKey{}).(*Client)
	return c
}

// Identify is From for an author's callback, whose results may then depend on the client.
func Identify(ctx context.Context) *Client {
	c := From(ctx)
	if c != nil && !c.identified.Load() {
		c.identified.Store(true)
	}
	return c
}

// Identified reports whether a callback has ever asked for c. If so, nothing that was
// collected for c may be given to another client.
func (c *Client) Identified() bool { return c != nil && c.identified.Load() }

// Number returns pmcd's number for the client.
func (c *Client) Number() int { return c.number }

// Pmdaroot returns the connection through which the client's container is looked up.
func (c *Client) Pmdaroot() *pmdaroot.Client { return c.pmdaroot }

// Context returns a context that carries the client, and ends when it leaves.
func (c *Client) Context() context.Context { return c.ctx }

// Round returns the last of pmcd's rounds in which the client asked, for [guard.Budget].
func (c *Client) Round() *guard.Round { return &c.round }

// End records that the client has left.
func (c *Client) End() { c.end() }

// BeginFetch returns the context for the callbacks of one fetch.
func (c *Client) BeginFetch(p *guard.Policy, deadline time.Time) context.Context {
	return c.fetchContext.Begin(c.ctx, p, deadline)
}

// EndFetch ends the context from BeginFetch. Late says that a callback still has it.
func (c *Client) EndFetch(late bool) {
	c.fetchContext.End(late)
	c.ClearRequest()
}

// ClearRequest drops what RequestLocal holds. It is called after each request, to
// free the memory, and also before, as a late callback may have added to it.
func (c *Client) ClearRequest() {
	if c.requestLocals.Load() != nil {
		c.requestLocals.Store(nil)
	}
}

// Attribute returns what pmcd has said of the client under key, or "". A nil
// client has no attributes.
func (c *Client) Attribute(key int32) string {
	if c == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attributes[key]
}

// SetAttribute keeps an attribute, if it is one that authors can ask for.
func (c *Client) SetAttribute(key int32, value string) {
	const maxKept = 256 // This is longer than any real name.
	switch key {
	case pdu.AttrUser, pdu.AttrUserID, pdu.AttrGroupID, pdu.AttrProcessID:
		if len(value) > maxKept {
			return
		}
	case pdu.AttrContainer:
	default:
		return // The client's password is among the rest.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attributes == nil {
		c.attributes = map[int32]string{}
	}
	c.attributes[key] = value
}

// Local returns the T that c holds under key, which starts as the zero value.
// For a nil client it returns a new one.
func Local[T, Key any](c *Client, key *Key) *T {
	if c == nil {
		return new(T)
	}
	return localIn[T](&c.locals, key)
}

// RequestLocal is like Local, but the T lasts only for c's current request.
func RequestLocal[T, Key any](c *Client, key *Key) *T {
	for c != nil {
		if locals := c.requestLocals.Load(); locals != nil {
			return localIn[T](locals, key)
		}
		c.requestLocals.CompareAndSwap(nil, new(sync.Map))
	}
	return new(T)
}

func localIn[T, Key any](locals *sync.Map, key *Key) *T {
	held, ok := locals.Load(key)
	if !ok {
		held, _ = locals.LoadOrStore(key, new(T))
	}
	local, _ := held.(*T)
	return local
}
