package session

import (
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// The guard cannot cut two kinds of request short. A store that has begun may take
// effect, and pmlogger exits if it is refused a name or a descriptor. So when the budget
// is low, a store is refused before it begins, and a handler's last answer is repeated.

// slowAnswers are a handler's slow answers about metadata, while the budget is in use
// and its names stay the same.
type slowAnswers struct {
	byRequest   map[string]slowAnswer
	nameChanges uint64
}

type slowAnswer struct {
	reply pdu.Message
	took  time.Duration
}

const maxSlowAnswers = 1 << 16

func isAboutMetadata(request pdu.Message) bool {
	switch m := request.(type) {
	case *pdu.DescRequest, *pdu.Names, *pdu.IDs, *pdu.Children, *pdu.Traverse:
		return true
	case *pdu.TextRequest:
		return !about.IsSocketRequest(m)
	}
	return false
}

// answerWithinBudget returns the reply to p, which is any request but a fetch.
func (s *session) answerWithinBudget(c *client.Client, p pdu.PDU, request pdu.Message) pdu.Message {
	load, loaded := guard.LoadOf(s.ctx)
	if loaded && p.Type() == pdu.TypeResult && !load.Affords(s.budget.SlowestStore()) {
		return &pdu.Error{Code: pcp.ErrAgain}
	}
	if s.Guard == nil || !isAboutMetadata(request) {
		return s.answer(c.Context(), request)
	}
	if changes := s.Status.NameChanges.Load(); !loaded || changes != s.slow.nameChanges {
		s.slow = slowAnswers{nameChanges: changes}
	}
	key := p.Type().String() + string(p[pdu.HeaderSize:])
	if last, known := s.slow.byRequest[key]; known && (load.Scarce || !load.Affords(last.took)) {
		return last.reply
	}
	reply := s.answer(c.Context(), request)
	refusal, refused := reply.(*pdu.Error)
	took := time.Since(s.last.began)
	if took < time.Millisecond || c.Identified() || refused && refusal.Code == pcp.ErrAgain {
		delete(s.slow.byRequest, key)
		return reply
	}
	if n := len(s.slow.byRequest); n == 0 || n == maxSlowAnswers {
		s.slow.byRequest = map[string]slowAnswer{}
	}
	s.slow.byRequest[key] = slowAnswer{reply, took}
	return reply
}
