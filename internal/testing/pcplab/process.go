package pcplab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A Process is a program running in the background of a [Tree].
type Process struct {
	cmd    *exec.Cmd
	output string // the file behind standard output and error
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
	p := &Process{cmd: cmd, output: output.Name(), done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		p.orphaned = syscall.Kill(-p.PID(), 0) == nil
		close(p.done)
	}()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.processes = append(tr.processes, p)
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output returns what the process has printed so far.
func (p *Process) Output() string { return readText(p.output) }

// Signal sends a signal to the process alone.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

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
	case <-time.After(Patience):
		return fmt.Errorf("%s is still running after %v", p.cmd.Path, Patience)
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
