//go:build !linux

package guard

// newKernelAlarm returns nil, as only Linux has a timerfd.
func newKernelAlarm(func()) alarm { return nil }

// wakeMonitor has nothing to do, as reading a request is an ordinary system call here.
func wakeMonitor() {}
