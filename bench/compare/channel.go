package main

import (
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A transport is pmcd.conf's word for a kind of channel. The zero value is a pipe.
type transport string

const (
	overUnix transport = "unix"
	overInet transport = "inet"
)

// A channel is our end of the connection to a process. Like pmcd's, its descriptors block.
type channel struct {
	in, out *os.File // one file, for a socket
}

// close may be called again, as a socket's file is.
func (c channel) close() {
	c.out.Close()
	c.in.Close()
}

// launch starts cmd in tree and connects to it.
func (t transport) launch(tree *pcplab.Tree, cmd *exec.Cmd) (*pcplab.Process, channel) {
	switch t {
	case overUnix:
		path := tree.Path("run", "bench.socket")
		cmd.Args = append(cmd.Args, "-u", path)
		return must(tree.Launch(cmd)), dialAgent("unix", path)
	case overInet:
		port := strconv.Itoa(tree.Port) // no pmcd runs in this tree
		cmd.Args = append(cmd.Args, "-i", port)
		return must(tree.Launch(cmd)), dialAgent("tcp", net.JoinHostPort("127.0.0.1", port))
	default:
		return launchOnPipe(tree, cmd)
	}
}

func launchOnPipe(tree *pcplab.Tree, cmd *exec.Cmd) (*pcplab.Process, channel) {
	requests, replies := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	defer requests.Close()
	defer replies.Close()
	pipes := channel{in: blockingCopy(replies), out: blockingCopy(requests)}
	return must(tree.Launch(cmd)), pipes
}

func dialAgent(network, addr string) channel {
	var conn net.Conn
	await(func() { conn = must(net.Dial(network, addr)) })
	defer conn.Close()
	socket := blockingCopy(conn)
	return channel{socket, socket}
}

// blockingCopy duplicates the descriptor of a file or socket outside Go's poller, whose wake-ups would be timed too.
func blockingCopy(conn io.Closer) *os.File {
	var fd int
	check(must(conn.(syscall.Conn).SyscallConn()).Control(func(original uintptr) {
		fd = must(unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0))
	}))
	check(unix.SetNonblock(fd, false))
	return os.NewFile(uintptr(fd), "channel")
}
