package pcplab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A Process is a program running in the background of a [Tree].
type Process struct {
	cmd    *exec.Cmd
	os     *os.Process // cmd's own, or the daemon that cmd forked
	output string      // the file behind standard output and error
	done   chan struct{}

	// Set before done is closed.
	err      error
	orphaned bool // descendants outlived it
}

// Launch starts a command made by [Tree.Command]. Output that the caller has
// not redirected is kept for [Process.Output]. Closing the tree kills it.
func (tr *Tree) Launch(cmd *exec.Cmd) (*Process, error) {
	output, err := os.CreateTemp(tr.Path("log"), filepath.Base(cmd.Path)+".*.out")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = output
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, os: cmd.Process, output: output.Name(), done: make(chan struct{})}
	tr.track(p, cmd.Wait)
	return p, nil
}

// launchDaemon is like Launch for a program that forks, leads a new session and writes a pid file.
func (tr *Tree) launchDaemon(cmd *exec.Cmd, pidFile string) (*Process, error) {
	// The daemon is not our child, so we learn of its end from a pipe that it inherits.
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() {
		defer ours.Close()
		_, err := io.Copy(io.Discard, ours)
		exited <- err
	}()
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	parent, err := tr.Launch(cmd)
	if err := errors.Join(err, theirs.Close()); err != nil {
		return nil, err
	}
	var pid int
	err = Poll(func() (err error) {
		if pid, err = strconv.Atoi(strings.TrimSpace(readText(pidFile))); len(exited) > 0 {
			return nil
		}
		return err
	})
	if err != nil || pid == 0 {
		_ = parent.Wait() // The caller finds that it is not running.
		return parent, err
	}
	p := &Process{cmd: cmd, output: parent.output, done: make(chan struct{})}
	if p.os, err = os.FindProcess(pid); err != nil {
		return nil, err
	}
	tr.track(p, func() error { return <-exited })
	return p, nil
}

// track notes when p ends, which is when wait returns, and has Close kill it.
func (tr *Tree) track(p *Process, wait func() error) {
	go func() {
		p.err = wait()
		p.orphaned = syscall.Kill(-p.PID(), 0) == nil
		close(p.done)
	}()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.processes = append(tr.processes, p)
}

// PID returns the process id.
func (p *Process) PID() int { return p.os.Pid }

// Output returns what the process has printed so far.
func (p *Process) Output() string { return readText(p.output) }

// Signal sends a signal to the process alone.
func (p *Process) Signal(sig os.Signal) error { return p.os.Signal(sig) }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the process to exit and returns what [exec.Cmd.Wait] does.
func (p *Process) Wait() error {
	select {
	case <-p.done:
		return p.err
	case <-time.After(Timeout):
		return fmt.Errorf("%s is still running after %v", p.cmd.Path, Timeout)
	}
}

// Stop sends SIGTERM and waits. The exit status is not an error.
func (p *Process) Stop() error { return p.end(syscall.SIGTERM) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() error { return p.end(syscall.SIGKILL) }

func (p *Process) end(sig os.Signal) error {
	if err := p.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	if err := p.Wait(); p.Running() {
		return err
	}
	return nil
}

// killGroup leaves an empty group alone, as its number may have been reused.
func (p *Process) killGroup() {
	if p.Running() || p.orphaned {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // it may have just ended
		<-p.done
	}
}

// readText treats a file that is not there yet as empty.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}
