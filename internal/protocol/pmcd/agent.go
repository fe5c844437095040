package pmcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Options are the settings of a connection. The zero value is a stock pmcd's.
type Options struct {
	Handshake time.Duration // default HandshakeLimit
	Timeout   time.Duration // for each answer; default AnswerLimit
	NotReady  bool          // the agent's line in pmcd.conf has this keyword
	Namespace Namespace
	Trace     Trace
}

// Attributes say who a client is. The keys are [pdu.AttrUserID] and its kin.
type Attributes map[int32]string

// Stats is what has been seen of how an agent behaves.
type Stats struct {
	Handshake      time.Duration
	Slowest        time.Duration // of all answers
	SlowestRequest pdu.Type
	UnaskedReady   bool // it said "ready" while thought ready, which a real pmcd takes for the next answer
}

// An Agent is pmcd's end of the connection to one agent. It and its clients
// are safe for concurrent use; as in pmcd, requests take turns.
type Agent struct {
	link       *link
	timeout    time.Duration
	wantsAttrs bool
	namespace  Namespace

	// mu guards the link and the fields below, and is held for the whole of a request.
	mu       sync.Mutex
	clients  []*Client // by number; nil where free
	profiled *Client   // whose profile the agent holds
	notReady bool
	stats    Stats
}

// Connect shakes hands with the agent at the other end of stream. It owns
// stream from then on, even if it fails. Closing stream must end its calls.
func Connect(ctx context.Context, stream io.ReadWriteCloser, o Options) (*Agent, error) {
	a := &Agent{
		link:      newLink(stream, o.Trace),
		timeout:   cmp.Or(o.Timeout, AnswerLimit),
		namespace: o.Namespace,
		notReady:  o.NotReady,
	}
	start := time.Now()
	if err := a.link.within(ctx, cmp.Or(o.Handshake, HandshakeLimit), "handshake", a.handshake); err != nil {
		return nil, err
	}
	a.stats.Handshake = time.Since(start)
	return a, nil
}

func (a *Agent) handshake() error {
	p, err := a.link.receive()
	if err != nil {
		return err
	}
	m, err := pdu.Decode(p)
	if err != nil {
		return err
	}
	if greeting, ok := m.(*pdu.Error); ok && greeting.Server != 0 {
		return fmt.Errorf("%w: the peer is a pmcd, not an agent", ErrOutOfStep)
	}
	creds, ok := m.(*pdu.Creds)
	if !ok || creds.Version != pdu.Version {
		return fmt.Errorf("%w: got %s, want CREDS of version %d", ErrOutOfStep, pdu.Describe(p), pdu.Version)
	}
	a.wantsAttrs = creds.Flags&(pdu.FlagAuth|pdu.FlagContainer) != 0
	return a.link.send(0, &pdu.Creds{Version: pdu.Version, Flags: creds.Flags & pdu.FlagAuth})
}

// Close hangs up, which tells the agent to exit.
func (a *Agent) Close() { a.link.close() }

// Err returns the [*DropError] that ended the connection, or nil.
func (a *Agent) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.link.err
}

// Stats returns what has been seen so far.
func (a *Agent) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stats
}

// Idle sends nothing, like a pmcd without clients, for well over the time that the
// agent needs to start. An agent that expects the notready keyword says "ready"
// in that time, which sets [Stats.UnaskedReady].
func (a *Agent) Idle(ctx context.Context, startup time.Duration) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	end := time.Now().Add(startup + startup/2 + 200*time.Millisecond)
	for a.link.err == nil && ctx.Err() == nil && !a.stats.UnaskedReady && time.Now().Before(end) {
		time.Sleep(10 * time.Millisecond)
		if err := a.readUnasked(); err != nil {
			return a.link.drop("idling", err)
		}
	}
	return cmp.Or(a.link.err, ctx.Err())
}

// NewClient returns a client with the lowest free number. If the agent asked
// for attributes, it gets attrs ahead of the client's first request.
func (a *Agent) NewClient(attrs Attributes) *Client {
	a.mu.Lock()
	defer a.mu.Unlock()
	number := slices.Index(a.clients, nil)
	if number < 0 {
		number, a.clients = len(a.clients), append(a.clients, nil)
	}
	c := &Client{peer: a, number: int32(number), namespace: a.namespace}
	if a.wantsAttrs {
		c.attrs = maps.Clone(attrs)
	}
	a.clients[number] = c
	return c
}

func (a *Agent) leave(c *Client) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.clients[c.number] != c {
		return
	}
	a.clients[c.number] = nil
	// A failure stays with the link, for the next request to report.
	_ = a.link.within(context.Background(), a.timeout, "end of context", func() error {
		if err := a.readUnasked(); err != nil || a.notReady {
			return err
		}
		return a.link.send(c.number, &pdu.Error{Code: pcp.ErrNotConnected})
	})
}

func (a *Agent) ask(ctx context.Context, c *Client, request pdu.Message, want pdu.Type) (pdu.Message, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.clients[c.number] != c {
		return nil, pcp.ErrNotConnected
	}
	var answer pdu.PDU
	start := time.Now()
	err := a.link.within(ctx, a.timeout, request.Type().String(), func() (err error) {
		if err := a.readUnasked(); err != nil || a.notReady {
			return err
		}
		if err := a.sendClientState(c, request.Type()); err != nil {
			return err
		}
		if err := a.link.send(c.number, request); err != nil {
			return err
		}
		answer, err = a.awaitAnswer()
		return err
	})
	if err != nil {
		return nil, err
	}
	if took := time.Since(start); took > a.stats.Slowest {
		a.stats.Slowest, a.stats.SlowestRequest = took, request.Type()
	}
	if a.notReady {
		return nil, pcp.ErrAgain
	}
	return a.decodeAnswer(request, answer, want)
}

// readUnasked reads what the agent has sent since its last answer.
func (a *Agent) readUnasked() error {
	for {
		p, err := a.link.pending()
		if p == nil {
			return err
		}
		if codeOf(p) != pcp.ErrReady {
			return fmt.Errorf("%w: nobody asked for %.200s", ErrOutOfStep, pdu.Describe(p))
		}
		a.becomeReady()
	}
}

func (a *Agent) becomeReady() {
	a.stats.UnaskedReady = a.stats.UnaskedReady || !a.notReady
	a.notReady = false
}

// sendClientState sends the attributes and profile that must precede a request of c's.
func (a *Agent) sendClientState(c *Client, request pdu.Type) error {
	for _, key := range slices.Sorted(maps.Keys(c.attrs)) {
		if err := a.link.send(c.number, &pdu.Attr{Key: key, Value: c.attrs[key], Terminated: true}); err != nil {
			return err
		}
	}
	c.attrs = nil
	if request != pdu.TypeFetch && request != pdu.TypeLabelRequest {
		return nil
	}
	profile, changed := c.takeProfile()
	if a.profiled == c && !changed {
		return nil
	}
	a.profiled = c
	return a.link.send(c.number, profile)
}

func (a *Agent) awaitAnswer() (pdu.PDU, error) {
	for {
		p, err := a.link.receive()
		if err != nil {
			return nil, err
		}
		code := codeOf(p)
		if code != pcp.ErrReady {
			a.notReady = code == pcp.ErrNotReady
			return p, nil
		}
		a.becomeReady()
	}
}

// decodeAnswer decodes an answer, and drops the agent where either pmcd 6 or 7 would.
func (a *Agent) decodeAnswer(request pdu.Message, answer pdu.PDU, want pdu.Type) (pdu.Message, error) {
	asked := request.Type()
	strict := asked == pdu.TypeFetch || asked == pdu.TypeResult || asked == pdu.TypeTextRequest
	m, err := expect(answer, want)
	switch {
	case errors.Is(err, ErrOutOfStep), strict && errors.Is(err, pdu.ErrMalformed):
		return nil, a.link.drop(asked.String(), err)
	case strict && (errors.Is(err, pcp.ErrIPC) || errors.Is(err, pcp.ErrTimeout)):
		return nil, a.link.drop(asked.String(), fmt.Errorf("%w: %s", ErrFatalCode, err.Error()))
	case err != nil:
		return nil, err
	}
	if result, ok := m.(*pdu.Result); ok {
		if err := checkCount(request, result); err != nil {
			return nil, a.link.drop(asked.String(), err)
		}
		for _, client := range a.clients {
			if client != nil {
				client.changes.Or(uint32(result.Seconds) & (pdu.LabelsChanged | pdu.NamesChanged))
			}
		}
	}
	return m, nil
}
