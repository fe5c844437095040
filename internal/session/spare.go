package session

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/collect"
	"github.com/pmdago/pmda/internal/host/transport"
)

// The memory of a large reply is kept for the next one. It is let go when that has
// not come for keepLargeFor, or when keepLargeAcross small replies have come instead.
const (
	largeReply      = 1 << 20
	keepLargeFor    = 30 * time.Second
	keepLargeAcross = 256
)

// A spareFetch keeps the memory of the last fetch for the next.
type spareFetch struct {
	channel     *transport.Channel
	ownsProcess bool

	mu           sync.Mutex     // guards the fields below
	fetch        *collect.Fetch // nil while it is in use, or if it was let go
	largest      int            // the size of its largest reply
	smallReplies int            // since one of about that size
	timer        *time.Timer    // calls release
	released     bool           // since the last take, so the fetch in use is not to be kept
	stopped      bool
}

func (s *spareFetch) take() *collect.Fetch {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.fetch
	if s.fetch, s.released = nil, false; f == nil || s.channel.Lent() {
		f, s.largest = new(collect.Fetch), 0
	}
	return f
}

// keep takes back a fetch whose reply had the given size.
func (s *spareFetch) keep(f *collect.Fetch, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return
	}
	switch s.fetch, s.largest = f, max(s.largest, size); {
	case s.largest < largeReply:
	case size > s.largest/4:
		s.smallReplies = 0
		s.releaseAfter(keepLargeFor)
	default:
		if s.smallReplies++; s.smallReplies == keepLargeAcross {
			s.releaseAfter(0)
		}
	}
}

// noteLoan is for another large reply. The channel keeps what it has lent until it is
// asked, and no fetch may come to ask.
func (s *spareFetch) noteLoan() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseAfter(keepLargeFor)
}

func (s *spareFetch) releaseAfter(delay time.Duration) {
	switch {
	case s.stopped:
	case s.timer == nil:
		s.timer = time.AfterFunc(delay, s.release)
	default:
		s.timer.Reset(delay)
	}
}

func (s *spareFetch) release() {
	s.mu.Lock()
	s.fetch, s.released = nil, true
	s.mu.Unlock()
	s.channel.Lent() // This lets go of the last reply, if pmcd has read it.
	if s.ownsProcess {
		// An agent that allocates nothing would not collect its garbage for minutes.
		debug.FreeOSMemory()
	}
}

func (s *spareFetch) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped = true; s.timer != nil {
		s.timer.Stop()
	}
}
