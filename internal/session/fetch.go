package session

import (
	"context"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// fetch answers a fetch. Callbacks run right here, because a hand-off to another
// goroutine would cost a third of a small fetch. If they are slow, the watchdog
// calls takeOver, and its goroutine carries on as the loop.
func (s *session) fetch(c *client.Client, p pdu.PDU) error {
	f, began := s.spare.take(), s.last.began
	if err := f.Decode(p, s.profile); err != nil {
		return s.refuse(err)
	}
	if s.Sources != nil {
		f.Start(c, s.Sources, s.Policy, began)
	} else {
		handler := guard.Func(func(ctx context.Context) error { return s.Fetch(ctx, f) })
		f.StartHandler(c, handler, s.Guard, s.Policy, began)
	}
	if s.SideBySide {
		return s.takeOver(f)
	}
	calls := f.Calls() // From the next line on, f may belong to another goroutine.
	ticket := s.watchdog.Begin(f, began)
	calls.Inline()
	if !s.watchdog.End(ticket) {
		return errReplaced
	}
	if !s.channel.InBurst() {
		defer s.watchdog.Rest() // The reply comes first.
	}
	return s.finish(f)
}

// takeOver finishes a fetch whose goroutine is held up in a callback.
func (s *session) takeOver(f *collect.Fetch) error {
	f.Calls().Spread()
	return s.finish(f)
}

func (s *session) finish(f *collect.Fetch) error {
	if err := f.Finish(); err != nil {
		return s.sendError(err) // The handler may be late, so f is left to it.
	}
	parts, size := f.Encode(s.takeChanges(), s.Policy.Log)
	err := s.sendParts(parts)
	if f.Reusable() {
		s.spare.keep(f, size)
	}
	return err
}

// takeChanges returns the flags for what has changed since the last result.
func (s *session) takeChanges() (flags int64) {
	if n := s.Status.NameChanges.Load(); n != s.nameChanges {
		s.nameChanges, flags = n, flags|pdu.NamesChanged
	}
	if n := s.Status.LabelChanges.Load(); n != s.labelChanges {
		s.labelChanges, flags = n, flags|pdu.LabelsChanged
	}
	return flags
}
