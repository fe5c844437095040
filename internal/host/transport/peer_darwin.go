package transport

import "golang.org/x/sys/unix"

func unixPeerProcess(fd int) (pid int, groups []int, err error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, nil, err
	}
	for _, gid := range cred.Groups[:cred.Ngroups] {
		groups = append(groups, int(gid))
	}
	pid, err = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	return pid, groups, err
}
