package pmda

import (
	"bytes"
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// The memory of a large reply is kept for the next, until that has been so long
// in coming, or so many small replies have come instead.
const (
	largeReply      = 1 << 20
	keepLargeFor    = 30 * time.Second
	keepLargeAcross = 256
)

// fetcher is the part of a session that serves fetches.
type fetcher struct {
	watchdog *guard.Watchdog
	watched  struct { // for takeOverFetch
		fetch  *Fetch
		client *Client
	}

	// As last announced. They start at 0, so the first result announces whatever
	// was registered: clients that outlived the agent's last run know no better.
	nameChanges, labelChanges uint64

	spare        atomic.Pointer[Fetch] // the last one, unless its memory was let go
	largest      int                   // its largest reply
	smallReplies int                   // since one of about that size
	release      *time.Timer
}

func (s *session) fetch(client *Client, p pdu.PDU) error {
	f := s.spare.Swap(nil)
	if f == nil || s.channel.Lent() {
		f, s.largest = new(Fetch), 0
	}
	if err := f.reset(p, s.profile); err != nil {
		return s.refuse(err)
	}
	if s.registry == nil {
		_, err := call(client.ctx, s, guard.Fetch, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.handler.Fetch(ctx, f)
		})
		if err != nil {
			return s.sendError(err) // and leave f to the handler, which may be late
		}
		return s.sendResult(f)
	}

	// Collectors run right here, because a hand-off to another goroutine would
	// cost a third of a small fetch. If they are slow, takeOverFetch steps in.
	began, policy := time.Now(), s.base.policy.Load()
	ctx := client.lease.Begin(client.ctx, policy, began.Add(policy.Timeout))
	batch := s.registry.prepareFetch(ctx, f, began)
	s.watched.fetch, s.watched.client = f, client
	if s.overlap {
		return s.takeOverFetch()
	}
	watchdog := s.watchdog
	stretch := watchdog.Begin(began)
	batch.Inline()
	if !watchdog.End(stretch) {
		return errReplaced
	}
	return s.finishFetch()
}

// takeOverFetch finishes a fetch whose goroutine is held up in a collector.
func (s *session) takeOverFetch() error {
	s.watched.fetch.plan.batch.Spread()
	return s.finishFetch()
}

func (s *session) finishFetch() error {
	f, client := s.watched.fetch, s.watched.client
	s.watched.fetch, s.watched.client = nil, nil
	late := f.plan.batch.Wait()
	client.lease.End(s.registry.finishFetch(f) || late)
	return s.sendResult(f)
}

func (s *session) sendResult(f *Fetch) error {
	parts, size := f.encode(s.takeChanges(), s.faults)
	if s.debug.PDU {
		s.trace("sent", bytes.Join(parts, nil))
	}
	err := s.channel.WriteBuffers(parts)
	s.keep(f, size)
	return err
}

// takeChanges returns the flags for what has changed since the last result.
func (s *session) takeChanges() (flags int64) {
	if n := s.base.nameChanges.Load(); n != s.nameChanges {
		s.nameChanges, flags = n, flags|pdu.NamesChanged
	}
	if n := s.base.labelChanges.Load(); n != s.labelChanges {
		s.labelChanges, flags = n, flags|pdu.LabelsChanged
	}
	return flags
}

// keep saves f's memory for the next fetch, for as long as that pays.
func (s *session) keep(f *Fetch, size int) {
	s.spare.Store(f)
	s.largest = max(s.largest, size)
	if s.largest < largeReply {
		return
	}
	if s.release == nil {
		s.release = time.AfterFunc(keepLargeFor, s.releaseMemory)
	}
	if size > s.largest/4 {
		s.smallReplies = 0
		s.release.Reset(keepLargeFor)
	} else if s.smallReplies++; s.smallReplies == keepLargeAcross {
		s.release.Reset(0)
	}
}

func (s *session) releaseMemory() {
	s.spare.Store(nil)
	s.channel.Lent() // lets go of the last reply, if pmcd has read it
	if s.ownsProcess {
		// An agent that allocates nothing would not collect for minutes.
		debug.FreeOSMemory()
	}
}
