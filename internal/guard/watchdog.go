package guard

import (
	"sync"
	"time"
)

// A Watchdog lets a goroutine run risky work itself, which is microseconds
// quicker than handing it to another, and has another goroutine take the work
// over if it lasts too long.
//
// Its timer is set at most once in each period of takeOverAfter, however much
// work is watched, and not at all while there is none.
type Watchdog[Work any] struct {
	takeOverAfter time.Duration
	takeOver      func(Work)

	mu       sync.Mutex // guards the fields below
	timer    *time.Timer
	armed    bool
	watching bool
	ticket   Ticket
	work     Work
	began    time.Time
}

// A Ticket identifies one call of [Watchdog.Begin].
type Ticket uint64

// NewWatchdog returns a watchdog that calls takeOver, on a new goroutine, with
// any work that lasts longer than takeOverAfter.
func NewWatchdog[Work any](takeOverAfter time.Duration, takeOver func(Work)) *Watchdog[Work] {
	return &Watchdog[Work]{takeOverAfter: takeOverAfter, takeOver: takeOver}
}

// Begin starts to watch work. Whatever was written before it, takeOver may read.
func (w *Watchdog[Work]) Begin(work Work, now time.Time) Ticket {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticket++
	w.watching, w.work, w.began = true, work, now
	switch {
	case w.timer == nil:
		w.timer = time.AfterFunc(w.takeOverAfter, w.check)
	case !w.armed:
		w.timer.Reset(w.takeOverAfter)
	}
	w.armed = true
	return w.ticket
}

// End stops watching. If it returns false, the work has been taken over, and
// the caller must touch nothing that it shares with takeOver.
func (w *Watchdog[Work]) End(t Ticket) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.watching || w.ticket != t {
		return false
	}
	w.release()
	return true
}

// Stop stops the timer, and has any work in progress taken over at once.
func (w *Watchdog[Work]) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed = false; w.timer != nil {
		w.timer.Stop()
	}
	if w.watching {
		go w.takeOver(w.release())
	}
}

func (w *Watchdog[Work]) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if left := w.takeOverAfter - time.Since(w.began); w.watching && left > 0 {
		w.timer.Reset(left)
		return
	}
	if w.armed = false; w.watching {
		go w.takeOver(w.release())
	}
}

// release ends the watch, and returns the work so that it is not kept alive.
func (w *Watchdog[Work]) release() (work Work) {
	w.watching, work, w.work = false, w.work, work
	return work
}
