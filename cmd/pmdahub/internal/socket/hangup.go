package socket

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A hangUpWatcher closes links whose peers have gone. A goroutine that waited to
// read each link would do that too, but every reply would then have to be handed
// from it to the fetch, which costs more than all the rest of a small one.
type hangUpWatcher struct {
	wakeUp, woken *os.File // a pipe, written when links change
	stopped       chan struct{}

	mu      sync.Mutex // guards the fields below
	links   map[*link]bool
	changed bool // the pipe holds a byte
}

func newHangUpWatcher() (*hangUpWatcher, error) {
	woken, wakeUp, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("watching for services that hang up: %w", err)
	}
	w := &hangUpWatcher{wakeUp: wakeUp, woken: woken, stopped: make(chan struct{}), links: map[*link]bool{}}
	go w.run()
	return w, nil
}

func (w *hangUpWatcher) add(l *link)    { w.change(func() { w.links[l] = true }) }
func (w *hangUpWatcher) remove(l *link) { w.change(func() { delete(w.links, l) }) }

func (w *hangUpWatcher) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f(); !w.changed {
		w.changed = true
		_, _ = w.wakeUp.Write([]byte{0}) // The pipe is empty, and open while there are links.
	}
}

func (w *hangUpWatcher) close() {
	_ = w.wakeUp.Close()
	<-w.stopped
}

func (w *hangUpWatcher) run() {
	defer close(w.stopped)
	defer w.woken.Close()
	pipe := unix.PollFd{Fd: int32(w.woken.Fd()), Events: unix.POLLIN}
	for {
		fds, links := []unix.PollFd{pipe}, []*link{nil}
		w.mu.Lock()
		for l := range w.links {
			fds, links = append(fds, unix.PollFd{Fd: int32(l.socket.number), Events: unix.POLLHUP}), append(links, l)
		}
		w.mu.Unlock()
		for _, err := unix.Poll(fds, -1); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(fds, -1)
		}
		// If a descriptor has passed to another file, its link is closed already.
		for i, fd := range fds[1:] {
			if fd.Revents != 0 {
				links[i+1].close(nil)
				w.remove(links[i+1])
			}
		}
		if fds[0].Revents != 0 && !w.takeWakeUp() {
			return
		}
	}
}

// takeWakeUp reports false once the watcher is closed.
func (w *hangUpWatcher) takeWakeUp() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.woken.Read(make([]byte, 1))
	w.changed = false
	return err == nil
}
