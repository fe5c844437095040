package launch

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A process is a running agent, leading a group that ends with it.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	// Its own group also spares it the terminal's interrupt, so that it stops in good order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState tells
		p.signal(syscall.SIGKILL)
	}()
	return p, nil
}

func (p *process) signal(sig syscall.Signal) {
	select {
	case <-p.exited: // its id may be another's by now
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, sig) // the group may be empty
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
	_ = p.cmd.Process.Kill() // in case it has left its group
	<-p.exited
}

// pipes is our end of an agent's standard input and output.
type pipes struct{ in, out *os.File }

func (p pipes) Read(b []byte) (int, error)  { return p.out.Read(b) }
func (p pipes) Write(b []byte) (int, error) { return p.in.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.in.Close(), p.out.Close()) }

func startOnPipes(cmd *exec.Cmd) (*process, pipes, error) {
	stdin, in, err := os.Pipe()
	if err != nil {
		return nil, pipes{}, err
	}
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	if err != nil {
		return nil, pipes{}, errors.Join(err, in.Close())
	}
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	ours := pipes{in, out}
	p, err := startProcess(cmd)
	if err != nil {
		return nil, pipes{}, errors.Join(err, ours.Close())
	}
	return p, ours, nil
}
