// Package counted provides a state, such as "starting", that holds until all
// who entered it have left.
package counted

import (
	"sync"
	"sync/atomic"
	"time"
)

// A State is safe for concurrent use. The zero State does not hold.
type State struct {
	period atomic.Pointer[Period] // nil while the state does not hold

	mu      sync.Mutex // guards entered, and changes to period
	entered int
}

// A Period is one unbroken time for which a State holds.
type Period struct {
	Began time.Time
	Over  chan struct{} // closed when the period ends
}

// Enter makes the state hold until leave is called. Further calls of leave do nothing.
func (s *State) Enter() (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entered++; s.entered == 1 {
		s.period.Store(&Period{Began: time.Now(), Over: make(chan struct{})})
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.entered--; s.entered == 0 {
			close(s.period.Swap(nil).Over)
		}
	})
}

// Current returns the period in progress, or nil if the state does not hold.
func (s *State) Current() *Period { return s.period.Load() }

// Holds reports whether anyone is in the state.
func (s *State) Holds() bool { return s.Current() != nil }
