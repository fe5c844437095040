package install

import (
	"fmt"
	"os"
	"strconv"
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

// portOwner finds the pmcd that holds the listening IPv4 socket of a port.
func portOwner(port string) process {
	const local, state, inode, listening = 1, 3, 9, "0A" // in /proc/net/tcp
	number, _ := strconv.Atoi(port)
	table, _ := os.ReadFile("/proc/net/tcp")
	for line := range strings.Lines(string(table)) {
		f := strings.Fields(line)
		if len(f) <= inode || f[state] != listening || !strings.HasSuffix(f[local], fmt.Sprintf(":%04X", number)) {
			continue
		}
		for _, p := range processes() {
			if p.isPMCD() && p.holds("socket:["+f[inode]+"]") {
				return p
			}
		}
	}
	return 0
}

func (p process) holds(file string) bool {
	descriptors, _ := os.ReadDir(p.path("fd"))
	for _, fd := range descriptors {
		if target, _ := os.Readlink(p.path("fd/" + fd.Name())); target == file {
			return true
		}
	}
	return false
}
