package launch

import (
	"os/exec"
	"syscall"
	"time"
)

// A process is a running agent, leading a group that ends with it.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess starts what [Agent.command] has prepared.
func (a *Agent) startProcess(cmd *exec.Cmd) (*process, error) {
	cmd.WaitDelay = time.Second
	start := cmd.Start
	if !a.o.Occupied.IsZero() {
		start = func() error { return startIsolated(cmd, a.o.Occupied, a.sandbox.top) }
	}
	if err := start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The outcome is in ProcessState.
		p.signal(syscall.SIGKILL)
	}()
	return p, nil
}

func (p *process) signal(sig syscall.Signal) {
	select {
	case <-p.exited: // Another process may have its id by now.
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, sig) // The group may be empty.
	}
}

// wait reports whether the process exits within limit.
func (p *process) wait(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	_ = p.cmd.Process.Kill() // It may have left its group.
	<-p.exited
}
