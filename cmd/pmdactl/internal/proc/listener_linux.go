package proc

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Listener returns the process that listens at e, or 0.
func (e Endpoint) Listener() Process {
	if e.Network == "unix" {
		return socketOwner(e.Address)
	}
	_, port, _ := strings.Cut(e.Address, ":")
	return portOwner(port)
}

func socketOwner(path string) Process {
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
	return Process(cred.Pid)
}

// portOwner finds the pmcd that listens on a TCP port.
func portOwner(port string) Process {
	for _, p := range All() {
		if p.IsPMCD() && slices.Contains(p.BoundAddresses(), BoundAddress{"tcp", port}) {
			return p
		}
	}
	return 0
}
