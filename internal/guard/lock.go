package guard

import "sync/atomic"

// A Lock keeps the callbacks of one source from overlapping. The guards that a
// source has in different registries share it. The zero Lock is ready to use.
//
// It is not a [sync.Mutex], as waiting for one stops the clock of package synctest.
type Lock struct {
	held     atomic.Bool                   // while a callback runs
	overdue  atomic.Int32                  // calls that were given up on and have not returned
	lateAt   atomic.Int64                  // when those miss their deadline, in Unix nanoseconds
	released atomic.Pointer[chan struct{}] // nil unless a call is waiting
}

func (l *Lock) tryLock() bool { return l.held.CompareAndSwap(false, true) }

func (l *Lock) lock() {
	for !l.tryLock() {
		l.released.CompareAndSwap(nil, new(make(chan struct{})))
		if released := l.released.Load(); released != nil && l.held.Load() {
			<-*released
		}
	}
}

func (l *Lock) unlock() {
	if l.held.Store(false); l.released.Load() == nil {
		return
	}
	if released := l.released.Swap(nil); released != nil {
		close(*released)
	}
}
