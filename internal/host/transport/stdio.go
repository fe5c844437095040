package transport

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrTerminal means that a person, not pmcd, is at the other end of standard
// input or output.
var ErrTerminal = errors.New("standard input or output is a terminal, not a pipe from pmcd")

// stdio holds the one pipe channel of this process for good, and with it any
// memory that pmcd has yet to read.
var stdio struct {
	sync.Mutex // guards channel
	channel    *Channel
}

// Stdio returns the channel that pmcd passed as descriptors 0 and 1. It moves
// the channel to other descriptors: afterwards, whatever this process or its
// children print goes to descriptor 2, and their input is empty.
//
// On a terminal it changes nothing and returns [ErrTerminal]. Once a call has
// succeeded, later ones fail.
func Stdio() (*Channel, error) {
	stdio.Lock()
	defer stdio.Unlock()
	if stdio.channel != nil {
		return nil, errors.New("standard input and output are already in use as a channel")
	}
	if isTerminal(unix.Stdin) || isTerminal(unix.Stdout) {
		return nil, ErrTerminal
	}
	c, err := newPipeChannel(unix.Stdin, unix.Stdout)
	if err != nil {
		return nil, fmt.Errorf("take over standard input and output: %w", err)
	}
	if err := divertStdio(); err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("divert standard input and output: %w", err)
	}
	stdio.channel = c
	return c, nil
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, getTerminalState)
	return err == nil
}

// StdoutIsStderr reports whether descriptors 1 and 2 lead to the same place.
func StdoutIsStderr() bool {
	var stdout, stderr unix.Stat_t
	return unix.Fstat(unix.Stdout, &stdout) == nil && unix.Fstat(unix.Stderr, &stderr) == nil &&
		stdout.Dev == stderr.Dev && stdout.Ino == stderr.Ino
}

// newPipeChannel returns a channel on copies of the two descriptors.
func newPipeChannel(inFD, outFD int) (*Channel, error) {
	in, err := takeOver(inFD)
	if err != nil {
		return nil, err
	}
	out, err := takeOver(outFD)
	if err != nil {
		in.close(interruptPipe)
		return nil, err
	}
	return &Channel{kind: Pipe, addr: "stdin/stdout", in: in, out: out, canLend: tunePipe(out.fd)}, nil
}

func divertStdio() error {
	null, err := openNull()
	if err != nil {
		return err
	}
	defer unix.Close(null)
	if StdoutIsStderr() { // as after 2>&1: the log would run into the channel
		if err := unix.Dup2(null, unix.Stderr); err != nil {
			return err
		}
	}
	return errors.Join(unix.Dup2(null, unix.Stdin), unix.Dup2(unix.Stderr, unix.Stdout))
}

func openNull() (int, error) {
	fd, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	return fd, nil
}
