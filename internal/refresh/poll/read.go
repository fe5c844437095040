package poll

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/refresh"
)

const maxErrorLength = 1024

// read calls the author's Read. Its error, and the cause of a panic, have no secrets.
func (s *Set[R]) read(ctx context.Context, t *target[R]) (reading R, err error) {
	defer s.working.Enter()()
	if ctx.Err() != nil {
		return reading, ctx.Err() // Stop may have returned already.
	}
	s.mu.Lock()
	read, given := s.opts.Read, t.Target
	s.mu.Unlock()

	stop := context.AfterFunc(ctx, t.kept.interrupt)
	guard.Protect(func() (err error) {
		if reading, err = read(context.WithValue(ctx, keptKey{}, t.kept), given); err != nil {
			return errors.New(t.scrub(err.Error()))
		}
		return nil
	}, func(outcome error) {
		if panicked, ok := errors.AsType[*guard.PanicError](outcome); ok {
			panicked.Cause = t.scrub(panicked.Cause)
		}
		if err = outcome; !stop() || err != nil {
			t.dropKept() // Connections may be broken, or hold half a reply.
		}
	})
	return reading, err
}

func (t *target[R]) scrub(message string) string {
	if message = t.secrets.Scrub(message); len(message) > maxErrorLength {
		return strings.ToValidUTF8(message[:maxErrorLength], "") + "..."
	}
	return message
}

// Message returns the text of an error, which may be nil.
func Message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// report logs the outcome of a poll if it differs from the one before.
func (s *Set[R]) report(t *target[R], before, after refresh.Health) {
	s.mu.Lock()
	agent := s.agent
	s.mu.Unlock()
	if agent == nil {
		return
	}
	subject, cause := slog.String("target", t.Name), slog.String("error", Message(after.Err))
	if t.numbered && before.Runs == 0 {
		agent.Log.Print(slog.LevelWarn, "give this target a Name: its address may be secret, and its number may differ after a restart", subject)
	}
	if (before.Err == nil) == (after.Err == nil) && Message(before.Err) == Message(after.Err) {
		return
	}
	switch panicked, ok := errors.AsType[*guard.PanicError](after.Err); {
	case ok:
		agent.Log.Print(slog.LevelError, "poll panicked", subject, cause, slog.String("stack", panicked.Stack))
	case after.Err != nil:
		agent.Log.Print(slog.LevelWarn, "poll failed", subject, cause)
	default:
		agent.Log.Print(slog.LevelInfo, "target answers again", subject)
	}
}
