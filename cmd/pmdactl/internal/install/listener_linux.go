package install

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// listener returns the process that listens at e, or 0.
func listener(e endpoint) process {
	if e.network == "unix" {
		return socketOwner(e.address)
	}
	_, port, _ := strings.Cut(e.address, ":")
	return portOwner(port)
}

func socketOwner(path string) process {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	if unix.Connect(fd, &unix.SockaddrUnix{Name: path}) != nil {
		return 0
	}
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return process(cred.Pid)
}

// portOwner finds the pmcd that listens on a TCP port.
func portOwner(port string) process {
	for _, p := range processes() {
		if p.isPMCD() && slices.Contains(p.boundAddresses(), boundAddress{"tcp", port}) {
			return p
		}
	}
	return 0
}
