package guard

import (
	"runtime"
	"sync"
	"time"
)

// A Watchdog lets a goroutine run risky work itself, which is microseconds
// quicker than handing it to another, and has another goroutine take the work
// over if it lasts too long.
//
// Its alarm stays set after End, so that a burst of work sets it only once in
// each period of takeOverAfter. Rest clears it.
type Watchdog[Work any] struct {
	takeOverAfter time.Duration
	takeOver      func(Work)
	kernelTimer   bool

	mu       sync.Mutex // guards the fields below
	alarm    alarm      // nil until there is work, and after Stop
	armed    bool
	stopped  bool
	watching bool
	wasQuick bool // the last work was followed by Rest within quickWork
	ticket   Ticket
	work     Work
	began    time.Time
}

// An alarm is a [time.Timer] that calls a function, or one that is cheaper.
type alarm interface {
	Reset(time.Duration) bool
	Stop() bool
}

// A Ticket identifies one call of [Watchdog.Begin].
type Ticket uint64

// quickWork is the longest work for which waking the runtime's monitor thread
// would be a cost worth saving.
const quickWork = time.Millisecond

// NewWatchdog returns a watchdog that calls takeOver, on a new goroutine, with
// any work that lasts longer than takeOverAfter. With kernelTimer it is cheaper,
// but does not follow the clock of package synctest.
func NewWatchdog[Work any](takeOverAfter time.Duration, kernelTimer bool, takeOver func(Work)) *Watchdog[Work] {
	return &Watchdog[Work]{takeOverAfter: takeOverAfter, takeOver: takeOver, kernelTimer: kernelTimer}
}

// Begin starts to watch work. Whatever was written before it, takeOver may read.
func (w *Watchdog[Work]) Begin(work Work, now time.Time) Ticket {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticket++
	w.watching, w.work, w.began = true, work, now
	if !w.armed && !w.stopped {
		w.arm()
	}
	return w.ticket
}

func (w *Watchdog[Work]) arm() {
	if w.alarm == nil && w.kernelTimer {
		w.alarm = newKernelAlarm(w.check)
	}
	if w.alarm == nil {
		w.alarm, w.kernelTimer = time.AfterFunc(w.takeOverAfter, w.check), false
	}
	// The alarm needs a processor. It finds none if the work has the only one, or
	// has spread over all of them, as work that is not quick may.
	if !w.wasQuick || !w.kernelTimer || runtime.GOMAXPROCS(0) == 1 {
		wakeMonitor()
	}
	w.armed = true
	w.alarm.Reset(w.takeOverAfter)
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

// Rest clears the alarm, for when no more work is expected soon.
func (w *Watchdog[Work]) Rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed && !w.watching {
		w.armed, w.wasQuick = false, time.Since(w.began) < quickWork
		w.alarm.Stop()
	}
}

// Stop ends the watchdog, and has any work in progress taken over at once.
func (w *Watchdog[Work]) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if kernel, ok := w.alarm.(interface{ close() }); ok {
		kernel.close()
	} else if w.alarm != nil {
		w.alarm.Stop()
	}
	if w.alarm, w.armed, w.stopped = nil, false, true; w.watching {
		go w.takeOver(w.release())
	}
}

func (w *Watchdog[Work]) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.armed {
		return
	}
	if left := w.takeOverAfter - time.Since(w.began); w.watching && left > 0 {
		w.alarm.Reset(left)
		return
	}
	if w.armed, w.wasQuick = false, false; w.watching {
		go w.takeOver(w.release())
	}
}

// release ends the watch, and returns the work so that it is not kept alive.
func (w *Watchdog[Work]) release() (work Work) {
	w.watching, work, w.work = false, w.work, work
	return work
}
