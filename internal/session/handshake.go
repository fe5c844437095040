package session

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A Tracer logs each PDU, unless its Logger is nil.
type Tracer struct{ Logger *slog.Logger }

// PDU logs a PDU that was "sent" or "received".
func (t Tracer) PDU(direction string, p pdu.PDU) {
	if t.Logger != nil {
		t.Logger.Info("pdu", direction, pdu.Describe(p))
	}
}

// Handshake speaks first, as an agent must, and reads exactly pmcd's answer.
func Handshake(peer io.ReadWriter, ours pdu.Creds, trace Tracer) error {
	hello := pdu.Append(nil, int32(os.Getpid()), &ours)
	trace.PDU("sent", hello)
	if _, err := peer.Write(hello); err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	answer, err := pdu.ReadCreds(peer)
	if err != nil {
		return fmt.Errorf("the peer is not pmcd: handshake: %w", err)
	}
	trace.PDU("received", answer)
	return nil
}
