package pmda

import (
	"sync"
	"sync/atomic"
	"time"
)

// A spell is a state that lasts until all who began it have ended it.
type spell struct {
	mu      sync.Mutex
	holders int
	now     atomic.Pointer[activeSpell] // nil between spells
}

type activeSpell struct {
	began time.Time
	over  chan struct{}
}

func (s *spell) begin() (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holders++; s.holders == 1 {
		s.now.Store(&activeSpell{began: time.Now(), over: make(chan struct{})})
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.holders--; s.holders == 0 {
			close(s.now.Swap(nil).over)
		}
	})
}

func (s *spell) active() bool { return s.now.Load() != nil }
