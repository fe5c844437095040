//go:build !linux

package socket

import (
	"time"

	"golang.org/x/sys/unix"
)

func readNow(fd uintptr, p []byte) (int, error)  { return unix.Read(int(fd), p) }
func writeNow(fd uintptr, p []byte) (int, error) { return unix.Write(int(fd), p) }

// awaitInput returns when there is something to read, after limit, or at a signal.
func awaitInput(fd uintptr, limit time.Duration) {
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
}

func awaitHangUp(fd uintptr) error {
	hasHungUp(fd, -1)
	return nil
}
