package pmda

import (
	"context"
	"sync"

	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A pause is a time in which pmcd believes that the agent is not ready. It is
// the only time when the agent may speak unasked, and then only to end it.
type pause struct {
	mu     sync.Mutex
	over   bool   // "ready" has been sent
	cancel func() // keeps it from being sent
}

// mayPause reports whether "not ready" is a safe answer to a request. pmcd 6
// does not recognise it in answer to those about names.
func mayPause(t pdu.Type) bool {
	switch t {
	case pdu.TypeFetch, pdu.TypeResult, pdu.TypeDescRequest, pdu.TypeInstanceRequest, pdu.TypeTextRequest, pdu.TypeLabelRequest:
		return true
	default:
		return false
	}
}

// begin starts a session in the state that pmcd.conf gives it.
func (s *session) begin() error {
	if s.StartsNotReady && s.channel.Kind() == transport.Pipe {
		s.startPause(s.base.notReady.now.Load())
	}
	return nil
}

func (s *session) announcePause(spell *activeSpell) error {
	if err := s.send(&pdu.Error{Code: pcp.ErrNotReady}); err != nil {
		return err
	}
	s.startPause(spell)
	return nil
}

// startPause arranges to say "ready" when spell is over, or at once if it is nil.
func (s *session) startPause(spell *activeSpell) {
	ctx, cancel := context.WithCancel(s.ctx)
	p := &pause{cancel: cancel}
	s.pause = p
	go func() {
		defer cancel()
		if spell != nil {
			select {
			case <-spell.over:
			case <-ctx.Done():
				return
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if ctx.Err() == nil {
			p.over = true
			ready := pdu.Append(nil, 0, &pdu.Error{Code: pcp.ErrReady})
			s.trace("sent", ready)
			_, _ = s.channel.Write(ready) // the loop will meet the same failure
		}
	}()
}

// checkPause ends the pause if a PDU of type t shows that it is over.
func (s *session) checkPause(t pdu.Type) {
	p := s.pause
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.over && (t == pdu.TypeError || t == pdu.TypeAttr) {
		return
	}
	// Either "ready" was sent, or the peer is asking anyway and would take it for an answer.
	p.cancel()
	s.pause = nil
	// Clients may have left unannounced, and their numbers may be others' by now.
	for number := range s.clients {
		s.endClient(number)
	}
}
