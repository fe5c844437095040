package guard

import (
	"sync"
	"time"
)

// A Watchdog lets a goroutine run risky code itself, which is microseconds
// quicker than handing it to another, and replaces that goroutine if the code
// takes too long.
//
// Its timer is set at most once in each period of patience, however many
// stretches are watched, and not at all while there are none.
type Watchdog struct {
	patience time.Duration

	mu       sync.Mutex
	timer    *time.Timer
	armed    bool
	watching bool
	stretch  Stretch
	began    time.Time
}

// A Stretch identifies one run of risky code.
type Stretch uint64

// NewWatchdog returns a watchdog that calls takeOver, on a new goroutine, for
// each stretch that lasts longer than patience.
func NewWatchdog(patience time.Duration, takeOver func()) *Watchdog {
	w := &Watchdog{patience: patience, armed: true}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(patience, func() {
		if w.expired() {
			takeOver()
		}
	})
	return w
}

// Begin starts a stretch. What was written before it, takeOver may read.
func (w *Watchdog) Begin(now time.Time) Stretch {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stretch++
	w.watching, w.began = true, now
	if !w.armed {
		w.armed = true
		w.timer.Reset(w.patience)
	}
	return w.stretch
}

// End ends a stretch. If it returns false, takeOver has replaced the caller,
// which must touch nothing that the two share.
func (w *Watchdog) End(s Stretch) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.watching || w.stretch != s {
		return false
	}
	w.watching = false
	return true
}

func (w *Watchdog) expired() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if left := w.patience - time.Since(w.began); w.watching && left > 0 {
		w.timer.Reset(left)
		return false
	}
	expired := w.watching
	w.armed, w.watching = false, false
	return expired
}
