package socket

import (
	"sync"
	"sync/atomic"
)

// A memoryShare is one link's part of the memory that its user's replies may take.
type memoryShare struct {
	user  *atomic.Int64
	limit int64

	mu    sync.Mutex // guards the fields below
	held  int64
	ended bool
}

// add reports false, and takes nothing, if there is no room.
func (m *memoryShare) add(bytes int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended || bytes > 0 && m.user.Load()+int64(bytes) > m.limit {
		return false
	}
	m.held += int64(bytes)
	m.user.Add(int64(bytes))
	return true
}

func (m *memoryShare) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.user.Add(-m.held)
	m.held, m.ended = 0, true
}
