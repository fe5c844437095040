package pmda

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// What one peer can make an agent hold. pmcd stays far below each.
const (
	maxRequest  = 4 << 20
	maxFetchIDs = 1 << 16
	maxClients  = 1 << 16
)

// Blocking reads never pass through Go's scheduler, which takes a burst of requests
// for a runaway loop and keeps interrupting it. Yielding now and then prevents that.
const yieldEvery = 128

// A session is the conversation on one channel. Its state belongs to one
// goroutine at a time: the one in loop, which the watchdog may replace.
type session struct {
	*settings
	ctx      context.Context
	channel  *transport.Channel
	reader   *pdu.Reader
	handler  Handler
	base     *BaseHandler
	registry *Registry // the handler, if it is one and so guards itself
	ended    chan error

	clients map[int32]*Client
	profile *profile
	pause   *pause
	fetcher
}

// errReplaced ends a loop that the watchdog has replaced with another.
var errReplaced = errors.New("replaced")

// converse serves one channel until it or ctx ends, and closes it.
func (e *endpoint) converse(ctx context.Context, channel *transport.Channel, h Handler) error {
	defer channel.Close()
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{
		settings: e.settings, ctx: inner, channel: channel, reader: pdu.NewReader(channel, maxRequest),
		handler: h, base: h.base(), ended: make(chan error, 1), clients: map[int32]*Client{},
	}
	s.registry, _ = h.(*Registry)
	s.watchdog = guard.NewWatchdog(s.base.policy.Load().Patience(), func() { s.loop(s.takeOverFetch) })
	go s.loop(s.begin)

	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-s.ended:
		if hungUp(err) {
			return nil
		}
		return fmt.Errorf("pmda: %v: %w", channel, err)
	}
}

func hungUp(err error) bool {
	for _, cause := range []error{io.EOF, io.ErrClosedPipe, os.ErrClosed, net.ErrClosed, syscall.EPIPE, syscall.ECONNRESET} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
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
		if n%yieldEvery == 0 {
			runtime.Gosched()
		}
		var p pdu.PDU
		if p, err = s.reader.Next(); err == nil {
			err = s.handle(p)
		}
	}
}

func (s *session) handle(p pdu.PDU) error {
	s.trace("received", p)
	if s.pause != nil {
		s.checkPause(p.Type())
	}
	switch p.Type() {
	case pdu.TypeProfile:
		s.setProfile(p)
		return nil
	case pdu.TypeError, pdu.TypeAttr, pdu.TypeCreds:
		return s.notice(p)
	default:
	}
	client, err := s.client(p.From())
	if err != nil {
		return err
	}
	s.base.requests.Add(1)
	if spell := s.base.notReady.now.Load(); spell != nil && mayPause(p.Type()) {
		return s.announcePause(spell)
	}
	if p.Type() == pdu.TypeFetch {
		return s.fetch(client, p)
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
	answer, err := s.answer(client.ctx, request)
	if err != nil {
		return s.sendError(err)
	}
	return s.send(answer)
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
		client, err := s.client(p.From())
		if err != nil {
			return err
		}
		client.setAttribute(m.Key, m.Value)
	}
	return nil
}

func (s *session) client(number int32) (*Client, error) {
	client := s.clients[number]
	if client == nil {
		if len(s.clients) >= maxClients {
			return nil, fmt.Errorf("the peer claims over %d clients", maxClients)
		}
		client = newClient(s.ctx, int(number), s.pmdaroot)
		s.clients[number] = client
	}
	return client, nil
}

func (s *session) endClient(number int32) {
	if client := s.clients[number]; client != nil {
		client.end()
		delete(s.clients, number)
	}
}

func (s *session) logMalformed(err error) {
	s.faults.Warn("bad request", slog.String("address", s.channel.String()), err)
}

// refuse answers a request that cannot be read.
func (s *session) refuse(err error) error {
	s.logMalformed(err)
	return s.sendError(err)
}

func (s *session) sendError(err error) error { return s.send(&pdu.Error{Code: codeFor(err)}) }

// replies holds the memory for answers other than results. A large one, such as
// a list of instances, is reused until the garbage collector finds it idle.
var replies = sync.Pool{New: func() any { return new([]byte) }}

func (s *session) send(m pdu.Message) error {
	reply, _ := replies.Get().(*[]byte)
	defer replies.Put(reply)
	*reply = pdu.Append((*reply)[:0], 0, m)
	s.trace("sent", *reply)
	_, err := s.channel.Write(*reply)
	return err
}
