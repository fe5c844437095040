package transport

import (
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getTerminalState = unix.TCGETS

	// pipeSize is the most that Linux grants an ordinary user by default.
	pipeSize = 1 << 20
)

// A gatherer writes several buffers with one system call. Unlike
// [unix.Writev], it keeps its vector and so does not allocate.
type gatherer struct{ vector []unix.Iovec }

// write writes parts, less the first offset bytes, of which one must be left.
func (g *gatherer) write(fd int, parts [][]byte, offset int, lend, mayBlock bool) (int, error) {
	g.vector = g.vector[:0]
	for _, part := range parts {
		if len(part) > offset {
			entry := unix.Iovec{Base: &part[offset]}
			entry.SetLen(len(part) - offset)
			g.vector = append(g.vector, entry)
		}
		offset = 0
	}
	defer clear(g.vector)
	call, flags := uintptr(unix.SYS_WRITEV), uintptr(0)
	if lend {
		call = unix.SYS_VMSPLICE
	}
	if lend && !mayBlock {
		flags = unix.SPLICE_F_NONBLOCK
	}
	return transfer(call, fd, unsafe.Pointer(&g.vector[0]), len(g.vector), flags, mayBlock)
}

func readNow(fd int, p []byte) (int, error) {
	return transfer(unix.SYS_READ, fd, unsafe.Pointer(unsafe.SliceData(p)), len(p), 0, false)
}

func write(fd int, p []byte, mayBlock bool) (int, error) {
	return transfer(unix.SYS_WRITE, fd, unsafe.Pointer(unsafe.SliceData(p)), len(p), 0, mayBlock)
}

// transfer makes a system call that moves data. If that cannot block, it does not
// tell the runtime, which would wake its monitor thread.
func transfer(call uintptr, fd int, data unsafe.Pointer, length int, flags uintptr, mayBlock bool) (int, error) {
	var n uintptr
	var errno unix.Errno
	if mayBlock {
		n, _, errno = unix.Syscall6(call, uintptr(fd), uintptr(data), uintptr(length), flags, 0, 0)
	} else {
		n, _, errno = unix.RawSyscall6(call, uintptr(fd), uintptr(data), uintptr(length), flags, 0, 0)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// tunePipe enlarges the pipe if it may, and reports whether fd is a pipe that
// memory can be lent to.
func tunePipe(fd int) (canLend bool) {
	size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	if err == nil && size < pipeSize {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeSize) // a small pipe is only slower
	}
	return err == nil
}

func pipeIsEmpty(fd int) bool {
	var unread int32
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCINQ, uintptr(unsafe.Pointer(&unread)))
	return errno == 0 && unread == 0
}

// interruptPipe ends the system calls that are blocked on fd. Pipes have no
// shutdown, so it points fd at the null device and signals every thread: the
// kernel restarts the calls, which then return at once. The Go runtime uses
// SIGURG for preemption and expects it at any time.
func interruptPipe(fd int) {
	null, err := openNull()
	if err != nil {
		return
	}
	defer unix.Close(null)
	if unix.Dup3(null, fd, unix.O_CLOEXEC) != nil {
		return
	}
	threads, _ := os.ReadDir("/proc/self/task") // without /proc, the calls end when pmcd next acts
	for _, thread := range threads {
		if tid, err := strconv.Atoi(thread.Name()); err == nil {
			_ = unix.Tgkill(os.Getpid(), tid, unix.SIGURG) // the thread may have ended
		}
	}
}
