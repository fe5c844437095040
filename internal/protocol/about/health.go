package about

import (
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// SocketRequest returns the question that has an agent open its diagnostic
// socket. The reply is the socket's address, which starts with [SocketPrefix].
func SocketRequest(domain int) *pdu.TextRequest {
	m := Request(domain)
	m.Kind = socketRequestKind
	return m
}

// IsSocketRequest reports whether m is that question.
func IsSocketRequest(m *pdu.TextRequest) bool { return m.Kind == socketRequestKind }

// SocketPrefix starts the abstract name of every diagnostic socket.
const SocketPrefix = "@pmdago-diagnostics-"

// A Collector is the record of one source's callbacks, since its agent started.
type Collector struct {
	Name     string `json:"name"` // that of its first metric
	Errors   uint64 `json:"errors"`
	Panics   uint64 `json:"panics"`
	Timeouts uint64 `json:"timeouts"`

	LastError   string    `json:"last_error"` // or the value of a panic
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Failing says that no call has succeeded since then.
	Failing bool `json:"failing"`
	// Stuck says that a call has missed its deadline, and is still running.
	Stuck bool `json:"stuck"`

	// These are of the calls that were timed.
	LastSeconds    float64 `json:"last_seconds"`
	SlowestSeconds float64 `json:"slowest_seconds"`
}
