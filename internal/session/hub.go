package session

import (
	"context"
	"log/slog"

	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// Hub is what a session needs if its peer is a hub, and not pmcd.
type Hub struct {
	Registry answer.Registry // the one that the handler is or embeds, or nil
}

// answer returns the reply to any request but a fetch.
func (s *session) answer(ctx context.Context, request pdu.Message) pdu.Message {
	if s.Hub == nil {
		return s.Answer(ctx, request)
	}
	switch m := request.(type) {
	case *pdu.DescribeRequest:
		if s.Status.NotReady.Holds() {
			return &pdu.Error{Code: pcp.ErrAgain}
		}
		revision := func() uint64 { return 1 + s.Status.NameChanges.Load() + s.Status.LabelChanges.Load() }
		return s.Describe(ctx, s.Hub.Registry, m.Known, revision)
	case *pdu.RowsRequest:
		return s.Rows(ctx, s.Hub.Registry, m.InDom)
	default:
		return s.Answer(ctx, request)
	}
}

// logNotice logs what the hub has to say, which needs no answer.
func (s *session) logNotice(p pdu.PDU) error {
	m, err := pdu.Decode(p)
	if notice, ok := m.(*pdu.Notice); ok {
		s.Policy.Log.Print(slog.LevelWarn, "notice from the hub", slog.String("notice", notice.Text))
	}
	return err
}
