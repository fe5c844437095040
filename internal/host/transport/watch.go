package transport

import "time"

// pollInterval is the pace of checks while events cannot be relied on.
const pollInterval = 250 * time.Millisecond

// A dirWatcher tells when files leave a directory. It uses no CPU while it
// waits, unless the system cannot watch the directory and it has to poll.
type dirWatcher struct {
	dir    string
	events *dirEvents // nil if the system offers none
	closed chan struct{}
}

func newDirWatcher(dir string) *dirWatcher {
	return &dirWatcher{dir: dir, events: openDirEvents(), closed: make(chan struct{})}
}

// run calls check at once and whenever a file may have left the directory,
// until close. While check returns false it is also called at intervals.
func (w *dirWatcher) run(check func() (ok bool)) {
	for {
		// Watch first, so that no change is missed. The directory may be a new one.
		watching := w.events != nil && w.events.watch(w.dir) == nil
		if check() && watching && w.events.wait() == nil {
			check() // pmcd may be dialling already, so this comes before the watch is renewed
			continue
		}
		select {
		case <-w.closed:
			return
		case <-time.After(pollInterval):
		}
	}
}

func (w *dirWatcher) close() {
	close(w.closed)
	if w.events != nil {
		w.events.close()
	}
}
