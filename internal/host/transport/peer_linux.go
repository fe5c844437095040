package transport

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// unixPeerProcess gives only the primary group on a kernel before 4.13, and for a
// peer that has over 1,024 others.
func unixPeerProcess(fd int) (pid int, groups []int, err error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, nil, err
	}
	groups = []int{int(cred.Gid)}
	var others [1024]uint32
	size := uint32(unsafe.Sizeof(others))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
		uintptr(unsafe.Pointer(&others)), uintptr(unsafe.Pointer(&size)), 0)
	if errno == 0 {
		for _, gid := range others[:size/4] {
			groups = append(groups, int(gid))
		}
	}
	return int(cred.Pid), groups, nil
}
