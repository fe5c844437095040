package guard

import "time"

// An alarm calls a function, on a goroutine of its own, when a time has passed.
// Its user makes one call of its methods at a time.
type alarm interface {
	set(after time.Duration)
	clear()
	close()
}

// A timerAlarm is an alarm on one of the runtime's timers.
type timerAlarm struct {
	ring  func()
	timer *time.Timer
}

func (a *timerAlarm) set(after time.Duration) {
	wakeMonitor()
	if a.timer == nil {
		a.timer = time.AfterFunc(after, a.ring)
	} else {
		a.timer.Reset(after)
	}
}

func (a *timerAlarm) clear() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

func (a *timerAlarm) close() { a.clear() }
