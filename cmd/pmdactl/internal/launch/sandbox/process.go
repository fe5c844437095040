package sandbox

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Addresses are where a running agent listens, besides its channel to pmcd.
type Addresses struct {
	Network bool     // on some port or abstract socket
	Paths   []string // of unix sockets
}

// IsZero reports whether there are none.
func (a Addresses) IsZero() bool { return !a.Network && len(a.Paths) == 0 }

// A Command says how to start a program.
type Command struct {
	Argv   []string
	Env    []string  // beside the sandbox's own
	Stdin  io.Reader // nil for none
	Stdout io.Writer // nil for the log
}

// A Process is a running program, leading a group that ends with it.
type Process struct {
	cmd     *exec.Cmd
	running context.Context // ends once the process has exited
}

// Start starts a program, whose standard error goes to the log.
func (s *Sandbox) Start(c Command) (*Process, error) {
	log, err := s.OpenLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(c.Argv[0], c.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.WorkDir(), append(s.env(), c.Env...), time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, log
	if c.Stdout == nil {
		cmd.Stdout = log
	}
	// Its own group also spares it the terminal's interrupt, so that it stops in good order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: s.starter}
	if s.Occupied.IsZero() {
		err = cmd.Start()
	} else {
		err = startIsolated(cmd, s.Occupied, s.top)
	}
	if err != nil {
		return nil, err
	}
	running, exited := context.WithCancel(context.Background())
	p := &Process{cmd, running}
	go func() {
		defer exited()
		_ = cmd.Wait() // The outcome is in ProcessState.
		p.Signal(syscall.SIGKILL)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// AfterExit calls f once the process has exited, as [context.AfterFunc] does.
func (p *Process) AfterExit(f func()) (stop func() bool) { return context.AfterFunc(p.running, f) }

// State returns how the process ended, which it must have.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// Signal signals the whole group.
func (p *Process) Signal(sig syscall.Signal) {
	if p.running.Err() == nil { // Otherwise another process may have its id by now.
		_ = syscall.Kill(-p.PID(), sig) // The group may be empty.
	}
}

// Wait reports whether the process exits within limit.
func (p *Process) Wait(limit time.Duration) bool {
	select {
	case <-p.running.Done():
		return true
	case <-time.After(limit):
		return false
	}
}

// Kill ends the process with its group, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	_ = p.cmd.Process.Kill() // It may have left its group.
	<-p.running.Done()
}

func (s *Sandbox) stderr() string { return filepath.Join(s.top, "stderr") }

// OpenLog opens the file that gets what programs print, to append to it.
func (s *Sandbox) OpenLog() (*os.File, error) {
	return os.OpenFile(s.stderr(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// ClearLog forgets what programs have printed.
func (s *Sandbox) ClearLog() { _ = os.Remove(s.stderr()) }

// Log returns the ends of what the agent printed and of its log files.
func (s *Sandbox) Log() string {
	logs := []string{tail(s.stderr())}
	entries, _ := os.ReadDir(s.WorkDir())
	for _, e := range entries {
		if e.Type().IsRegular() && filepath.Ext(e.Name()) == ".log" {
			logs = append(logs, tail(filepath.Join(s.WorkDir(), e.Name())))
		}
	}
	return strings.TrimSpace(strings.Join(logs, "\n"))
}

func tail(path string) string {
	const most = 16 << 10
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, seekErr := f.Seek(-most, io.SeekEnd) // This fails for a shorter file.
	data, _ := io.ReadAll(io.LimitReader(f, most))
	if _, wholeLines, found := strings.Cut(string(data), "\n"); found && seekErr == nil {
		return "...\n" + strings.TrimSpace(wholeLines)
	}
	return strings.TrimSpace(string(data))
}
