package session

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
)

func hungUp(err error) bool {
	causes := []error{io.EOF, io.ErrClosedPipe, os.ErrClosed, net.ErrClosed, syscall.EPIPE, syscall.ECONNRESET}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// A lastRequest is the request that a session is answering, or answered last.
type lastRequest struct {
	kind   pdu.Type
	began  time.Time
	took   time.Duration
	failed bool // its reply could not be written
}

// replied records the outcome of writing the reply, and returns it.
func (r *lastRequest) replied(err error) error {
	r.took, r.failed = time.Since(r.began), err != nil
	return err
}

const (
	// pmcd's timeout is at least a second, so a quicker request was not its reason to leave.
	slowRequest = 900 * time.Millisecond
	// Over TCP, a write to a peer that has left succeeds, and the next read fails at once.
	rightAfter = 250 * time.Millisecond
)

// reportUnanswered logs the request that pmcd left without reading the reply to,
// if there is one. The error is the one that ended the loop.
func (s *session) reportUnanswered(err error) {
	r := s.last
	slow := r.took >= slowRequest
	unanswered := r.failed || slow && time.Since(r.began)-r.took < rightAfter
	if !unanswered || errors.Is(err, net.ErrClosed) { // The latter means that this side hung up.
		return
	}
	details := []slog.Attr{slog.Duration("after", r.took.Round(time.Millisecond))}
	if name := s.budget.WaitedFor(r.began); name != "" {
		details = append(details, slog.String("collector", name))
	}
	message := "pmcd hung up before it had the reply"
	if slow {
		message += "; set Agent.Timeout below pmcd's timeout, or raise that with pmcd -t"
		details = append(details, slog.Duration("Agent.Timeout", s.Policy.Timeout))
	}
	s.Policy.Log.Print(slog.LevelWarn, message, slog.String("request", r.kind.String()), details...)
}
