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
	stopped      bool
}

func (s *spareFetch) take() *collect.Fetch {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.fetch
	if s.fetch = nil; f == nil || s.channel.Lent() {
		f, s.largest = new(collect.Fetch), 0
	}
	return f
}

// keep takes back a fetch whose reply had the given size.
func (s *spareFetch) keep(f *collect.Fetch, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetch, s.largest = f, max(s.largest, size)
	if s.largest < largeReply || s.stopped {
		return
	}
	if s.timer == nil {
		s.timer = time.AfterFunc(keepLargeFor, s.release)
	}
	if size > s.largest/4 {
		s.smallReplies = 0
		s.timer.Reset(keepLargeFor)
	} else if s.smallReplies++; s.smallReplies == keepLargeAcross {
		s.timer.Reset(0)
	}
}

func (s *spareFetch) release() {
	s.mu.Lock()
	s.fetch = nil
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
