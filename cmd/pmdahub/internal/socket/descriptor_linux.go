package socket

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are short, so they are made without telling the scheduler, which
// would wake a thread to watch them.

func readNow(fd uintptr, p []byte) (int, error)  { return transfer(unix.SYS_READ, fd, p) }
func writeNow(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_WRITE, fd, p) }

func transfer(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// awaitInput returns when there is something to read, after limit, or at a signal.
func awaitInput(fd uintptr, limit time.Duration) {
	input, timeout := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.NsecToTimespec(limit.Nanoseconds())
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&input)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
}

// awaitHangUp takes no thread. The runtime's poller watches an epoll set that reports only a hang-up.
func awaitHangUp(fd uintptr) error {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	err = errors.Join(unix.SetNonblock(set, true), unix.EpollCtl(set, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLHUP}))
	file := os.NewFile(uintptr(set), "hang-up")
	defer file.Close()
	if err != nil {
		return err
	}
	raw, _ := file.SyscallConn() // It fails only for a nil file.
	return raw.Read(func(uintptr) bool { return hasHungUp(fd, 0) })
}
