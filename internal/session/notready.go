package session

import (
	"context"
	"sync"

	"github.com/pmdago/pmda/internal/guard/counted"
	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A notReadyNotice stands while pmcd believes that the agent is not ready. That is
// the only time when the agent may speak unasked, and then only to say "ready".
type notReadyNotice struct {
	mu        sync.Mutex // guards withdrawn, and is held while "ready" is sent
	withdrawn bool       // "ready" has been sent
	cancel    func()     // keeps it from being sent
}

// mayBeNotReady reports whether "not ready" is a safe answer to a request. pmcd 6
// does not recognise it in answer to those about names.
func mayBeNotReady(t pdu.Type) bool {
	switch t {
	case pdu.TypeFetch, pdu.TypeResult, pdu.TypeDescRequest, pdu.TypeInstanceRequest, pdu.TypeTextRequest, pdu.TypeLabelRequest:
		return true
	default:
		return false
	}
}

// While an agent that wants to know its clients is not ready, pmcd cannot tell it of
// new ones, and refuses them the metrics of every agent. Such an agent therefore
// stays ready in pmcd's eyes, and says "try again" by itself.

// begin starts a session in the state that pmcd.conf gives it.
func (s *session) begin() error {
	switch {
	case !s.StartsNotReady || s.channel.Kind() != transport.Pipe:
	case s.WantsIdentity:
		s.sendReadyAfter(nil)
	default:
		s.sendReadyAfter(s.Status.NotReady.Current())
	}
	return nil
}

func (s *session) sendNotReady(period *counted.Period) error {
	if s.WantsIdentity || s.Hub != nil { // A hub reads nothing that it has not asked for.
		return s.sendError(pcp.ErrAgain)
	}
	if err := s.send(&pdu.Error{Code: pcp.ErrNotReady}); err != nil {
		return err
	}
	s.sendReadyAfter(period)
	return nil
}

// sendReadyAfter arranges to say "ready" when period is over, or at once if it is nil.
func (s *session) sendReadyAfter(period *counted.Period) {
	ctx, cancel := context.WithCancel(s.ctx)
	notice := &notReadyNotice{cancel: cancel}
	s.notReady = notice
	go func() {
		defer cancel()
		if period != nil {
			select {
			case <-period.Over:
			case <-ctx.Done():
				return
			}
		}
		notice.mu.Lock()
		defer notice.mu.Unlock()
		if ctx.Err() == nil {
			notice.withdrawn = true
			ready := pdu.Append(nil, 0, &pdu.Error{Code: pcp.ErrReady})
			s.Trace.PDU("sent", ready)
			_, _ = s.channel.Write(ready) // The loop will meet the same failure.
		}
	}()
}

// checkReadyAgain drops the notice if a PDU of type t shows that pmcd takes the
// agent to be ready.
func (s *session) checkReadyAgain(t pdu.Type) {
	notice := s.notReady
	notice.mu.Lock()
	defer notice.mu.Unlock()
	if !notice.withdrawn && (t == pdu.TypeError || t == pdu.TypeAttr) {
		return
	}
	// Either "ready" was sent, or the peer is asking anyway and would take it for an answer.
	notice.cancel()
	s.notReady = nil
	// Clients may have left unannounced, and their numbers may be others' by now.
	for number := range s.clients {
		s.endClient(number)
	}
}
