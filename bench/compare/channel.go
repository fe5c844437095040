package main

import (
	"errors"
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

func (c channel) close() error {
	if c.in == c.out {
		return c.out.Close()
	}
	return errors.Join(c.out.Close(), c.in.Close())
}

// launch starts cmd in tree and connects to it.
func (t transport) launch(tree *pcplab.Tree, cmd *exec.Cmd) (*pcplab.Process, channel, error) {
	switch t {
	case overUnix:
		path := tree.Path("run", "bench.socket")
		cmd.Args = append(cmd.Args, "-u", path)
		return launchOnSocket(tree, cmd, "unix", path)
	case overInet:
		port := strconv.Itoa(tree.Port) // no pmcd runs in this tree
		cmd.Args = append(cmd.Args, "-i", port)
		return launchOnSocket(tree, cmd, "tcp", net.JoinHostPort("127.0.0.1", port))
	default:
		return launchOnPipe(tree, cmd)
	}
}

func launchOnPipe(tree *pcplab.Tree, cmd *exec.Cmd) (*pcplab.Process, channel, error) {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, channel{}, err
	}
	defer stdin.Close()
	defer requests.Close()
	replies, stdout, err := os.Pipe()
	if err != nil {
		return nil, channel{}, err
	}
	defer replies.Close()
	defer stdout.Close()

	cmd.Stdin, cmd.Stdout = stdin, stdout
	process, err := tree.Launch(cmd)
	if err != nil {
		return nil, channel{}, err
	}
	in, inErr := blockingCopy(replies)
	out, outErr := blockingCopy(requests)
	return process, channel{in, out}, errors.Join(inErr, outErr)
}

func launchOnSocket(tree *pcplab.Tree, cmd *exec.Cmd, network, addr string) (*pcplab.Process, channel, error) {
	process, err := tree.Launch(cmd)
	if err != nil {
		return nil, channel{}, err
	}
	var conn net.Conn
	err = pcplab.Poll(func() (err error) {
		conn, err = net.Dial(network, addr)
		return err
	})
	if err != nil {
		return nil, channel{}, err
	}
	defer conn.Close()
	socket, err := blockingCopy(conn.(syscall.Conn))
	return process, channel{socket, socket}, err
}

// blockingCopy duplicates a descriptor outside Go's poller, whose wake-ups would be timed too.
func blockingCopy(conn syscall.Conn) (*os.File, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, dupErr); err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, false); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "channel"), nil
}
