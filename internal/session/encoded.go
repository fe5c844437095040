package session

import (
	"bytes"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// sendEncoded sends a reply without copying it.
func (s *session) sendEncoded(m *pdu.Encoded) error {
	if s.Trace.Logger != nil {
		s.Trace.PDU("sent", bytes.Join(m.Parts(), nil))
	}
	err := s.channel.WriteBuffers(m.Parts())
	// The channel keeps what it has lent until it is asked, and no fetch may come to ask.
	if channel := s.channel; m.Len() >= largeReply {
		if s.endLoan == nil {
			s.endLoan = time.AfterFunc(keepLargeFor, func() { channel.Lent() })
		}
		s.endLoan.Reset(keepLargeFor)
	}
	return s.last.replied(err)
}
