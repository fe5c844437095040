// Package session holds an agent's side of one conversation with pmcd. It reads
// each request, finds its client, and writes the reply.
package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/guard/counted"
	"github.com/pmdago/pmda/internal/guard/override"
	"github.com/pmdago/pmda/internal/host/pmdaroot"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// These limit what one peer can make an agent hold. pmcd stays far below each.
const (
	maxRequest = 4 << 20
	maxClients = 1 << 16
)

// In a burst of requests, reads never pass through Go's scheduler, which takes that
// for a runaway loop and keeps interrupting it. Yielding now and then prevents that.
const yieldEvery = 128

// An Agent is what sessions serve. It does not change while they run.
type Agent struct {
	answer.Agent
	Status   *Status
	Pmdaroot *pmdaroot.Client
	Trace    Tracer
	Hub      *Hub // nil if the peer is pmcd

	// Sources serves fetches if the handler is a registry, and otherwise Fetch does.
	Sources collect.Sources
	Fetch   func(context.Context, *collect.Fetch) error

	StartsNotReady bool // the line in pmcd.conf has the keyword notready
	WantsIdentity  bool // pmcd tells the agent of each new client's credentials or container
	OwnsProcess    bool // there is no host program to disturb
	SideBySide     bool // see package override
}

// Status is what a handler tells its sessions, and they tell it. The zero Status
// is ready to use, and it is safe for concurrent use.
type Status struct {
	Requests                  atomic.Uint64 // that needed an answer
	NameChanges, LabelChanges atomic.Uint64
	NotReady                  counted.State
}

// A session is the conversation on one channel. Its fields belong to one goroutine
// at a time: the one in loop, which the watchdog may replace.
type session struct {
	*Agent
	ctx     context.Context
	channel *transport.Channel
	reader  *pdu.Reader
	ended   chan error

	clients  map[int32]*client.Client
	profile  *collect.Profile
	notReady *notReadyNotice // nil while pmcd takes the agent to be ready
	last     lastRequest
	budget   *guard.Budget

	watchdog *guard.Watchdog[*collect.Fetch]
	spare    spareFetch
	slow     slowAnswers
	garbage  *garbageLimit // nil unless the runtime is the agent's to tune

	// These are the counts of Status as last announced. Both start at 0, so the first
	// reply reports a change, and clients from before a restart reload their names.
	nameChanges, labelChanges uint64
}

// errReplaced ends a loop that the watchdog has replaced with another.
var errReplaced = errors.New("replaced")

// Serve answers the requests on a channel until it or ctx ends, and closes it. It
// returns nil if pmcd hung up. Only callbacks that are stuck outlast it.
func Serve(ctx context.Context, channel *transport.Channel, agent *Agent) error {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{
		Agent: agent, channel: channel, reader: pdu.NewReader(channel, maxRequest),
		ended: make(chan error, 1), clients: map[int32]*client.Client{},
	}
	if agent.OwnsProcess && os.Getenv("GOGC") == "" {
		s.garbage = new(garbageLimit)
	}
	if s.budget, s.ctx = guard.NewBudget(inner, agent.Policy); override.From(ctx).AlwaysRefresh {
		s.ctx = inner
	}
	s.spare.channel, s.spare.ownsProcess = channel, agent.OwnsProcess
	s.watchdog = guard.NewWatchdog(agent.Policy.SequentialLimit(), !channel.InMemory(), func(f *collect.Fetch) {
		s.loop(func() error { return s.takeOver(f) })
	})
	defer s.close()
	go s.loop(s.begin)

	select {
	case <-ctx.Done():
		cancel() // The end of ctx may not have reached the clients' contexts yet.
		s.interrupt()
		return ctx.Err()
	case err := <-s.ended:
		if hungUp(err) {
			s.reportUnanswered(err)
			return nil
		}
		return fmt.Errorf("%v: %w", channel, err)
	}
}

// interrupt ends the loop, whose context has ended, and waits for it.
func (s *session) interrupt() {
	_ = s.channel.Close() // There is nobody left to tell of a failure.
	s.watchdog.Stop()
	limit := time.NewTimer(s.Policy.Timeout)
	defer limit.Stop()
	select {
	case <-s.ended:
	case <-limit.C: // Outside Linux, a read from a pipe cannot be interrupted.
	}
}

func (s *session) close() {
	_ = s.channel.Close() // There is nobody left to tell of a failure.
	s.watchdog.Stop()
	s.spare.stop()
}

// loop calls first, and then answers requests until one fails.
func (s *session) loop(first func() error) {
	var err error
	defer func() {
		// A fault of ours must cost only this connection, not the host program.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
		}
		if err != nil && !errors.Is(err, errReplaced) {
			s.ended <- err
		}
	}()
	err = first()
	for n := 1; err == nil; n++ {
		if n%yieldEvery == 0 && s.channel.InBurst() {
			runtime.Gosched()
		}
		err = s.next()
	}
}

func (s *session) next() error {
	p, err := s.reader.Next()
	if err != nil {
		return err
	}
	if err := s.ctx.Err(); err != nil {
		return err
	}
	s.Trace.PDU("received", p)
	if s.notReady != nil {
		s.checkReadyAgain(p.Type())
	}
	switch p.Type() {
	case pdu.TypeProfile:
		if s.profile, err = collect.DecodeProfile(p); err != nil {
			s.logMalformed(err)
		}
		return nil
	case pdu.TypeError, pdu.TypeAttr, pdu.TypeCreds:
		return s.notice(p)
	case pdu.TypeNotice:
		return s.logNotice(p)
	default:
		weight := requestWeight
		if p.Type() == pdu.TypeFetch {
			weight = 1
		}
		if err = s.request(p); err == nil && s.garbage != nil {
			s.garbage.afterRequest(weight)
		}
		return err
	}
}

// request answers a PDU that needs an answer.
func (s *session) request(p pdu.PDU) error {
	c, err := s.client(p.From())
	if err != nil {
		return err
	}
	c.ClearRequest()
	s.Status.Requests.Add(1)
	s.beginRequest(p.Type(), c)
	if period := s.Status.NotReady.Current(); period != nil && mayBeNotReady(p.Type()) {
		return s.sendNotReady(period)
	}
	if p.Type() == pdu.TypeFetch {
		return s.fetch(c, p)
	}
	request, err := pdu.Decode(p)
	if errors.Is(err, pdu.ErrUnknownType) {
		// Whether it expects an answer is unknown, and a wrong guess would leave
		// every later answer paired with the wrong request.
		return err
	}
	if err != nil {
		return s.refuse(err)
	}
	defer c.ClearRequest()
	return s.send(s.answerWithinBudget(c, p, request))
}

// beginRequest charges the budget for the last request, and starts the next.
func (s *session) beginRequest(kind pdu.Type, c *client.Client) {
	if s.budget.End(s.last.began, s.last.took); s.last.kind == pdu.TypeResult {
		s.budget.NoteStore(s.last.began, s.last.took)
	}
	s.last = lastRequest{kind: kind, began: time.Now()}
	// Those about names and descriptors come in batches, and so say nothing of rounds.
	if kind == pdu.TypeFetch || kind == pdu.TypeInstanceRequest || kind == pdu.TypeLabelRequest || kind == pdu.TypeResult {
		s.budget.NoteClient(c.Round())
	}
	s.budget.Begin(s.last.began)
}

// notice takes in a PDU that must not be answered, even if it is malformed.
func (s *session) notice(p pdu.PDU) error {
	m, err := pdu.Decode(p)
	if err != nil {
		s.logMalformed(err)
	}
	switch m := m.(type) {
	case *pdu.Error:
		if m.Code == pcp.ErrNotConnected {
			s.endClient(p.From())
		}
	case *pdu.Attr:
		c, err := s.client(p.From())
		if err != nil {
			return err
		}
		c.SetAttribute(m.Key, m.Value)
	}
	return nil
}

func (s *session) client(number int32) (*client.Client, error) {
	c := s.clients[number]
	if c == nil {
		if len(s.clients) >= maxClients {
			return nil, fmt.Errorf("the peer claims over %d clients", maxClients)
		}
		c = client.New(s.ctx, int(number), s.Pmdaroot)
		s.clients[number] = c
	}
	return c, nil
}

func (s *session) endClient(number int32) {
	if c := s.clients[number]; c != nil {
		c.End()
		delete(s.clients, number)
	}
}

func (s *session) logMalformed(err error) {
	s.Policy.Log.Warn("bad request", slog.String("address", s.channel.String()), err)
}

// refuse answers a request that cannot be read.
func (s *session) refuse(err error) error {
	s.logMalformed(err)
	return s.sendError(err)
}

func (s *session) sendError(err error) error { return s.send(&pdu.Error{Code: answer.Code(err)}) }

// replies holds the memory for answers that are yet to be encoded. A large one is
// reused until the garbage collector finds it idle.
var replies = sync.Pool{New: func() any { return new([]byte) }}

func (s *session) send(m pdu.Message) error {
	if encoded, ok := m.(*pdu.Encoded); ok {
		if encoded.Len() >= largeReply {
			defer s.spare.noteLoan()
		}
		return s.sendParts(encoded.Parts())
	}
	reply, _ := replies.Get().(*[]byte)
	defer replies.Put(reply)
	*reply = pdu.Append((*reply)[:0], 0, m)
	s.Trace.PDU("sent", *reply)
	_, err := s.channel.Write(*reply)
	return s.last.replied(err)
}

// sendParts sends a reply without copying it.
func (s *session) sendParts(parts [][]byte) error {
	if s.Trace.Logger != nil {
		s.Trace.PDU("sent", bytes.Join(parts, nil))
	}
	return s.last.replied(s.channel.WriteBuffers(parts))
}
