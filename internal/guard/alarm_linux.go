package guard

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A kernelAlarm is an alarm on a timerfd, for which a thread waits. Setting and
// clearing it wakes no thread. One of the runtime's timers wakes one when it is
// set, and another when it would have fired, which costs more than a small fetch.
type kernelAlarm struct {
	fd      int
	closing atomic.Bool
	closed  chan struct{}
}

// newKernelAlarm returns nil if the kernel will not give it a timer.
func newKernelAlarm(ring func()) alarm {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err != nil {
		return nil
	}
	a := &kernelAlarm{fd: fd, closed: make(chan struct{})}
	go a.wait(ring)
	return a
}

func (a *kernelAlarm) wait(ring func()) {
	var expirations [8]byte
	for !a.closing.Load() {
		if _, err := unix.Read(a.fd, expirations[:]); err == nil {
			ring()
		}
	}
	<-a.closed // The descriptor's number must not be reused while close has it.
	_ = unix.Close(a.fd)
}

func (a *kernelAlarm) Reset(after time.Duration) bool { return a.setTime(max(after, 1)) }

func (a *kernelAlarm) Stop() bool { return a.setTime(0) }

// close fires the timer, to end the thread's read.
func (a *kernelAlarm) close() {
	a.closing.Store(true)
	a.setTime(1)
	close(a.closed)
}

func (a *kernelAlarm) setTime(after time.Duration) bool {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}
	// It fails only for a bad descriptor or time.
	_, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(a.fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	return errno == 0
}

// wakeMonitor wakes the runtime's monitor thread, as any ordinary system call does.
// An idle agent's requests leave it asleep, and only it can preempt a goroutine
// that computes without end, so that others get a processor.
func wakeMonitor() { _, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) }
