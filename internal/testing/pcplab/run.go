package pcplab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Command prepares any program to run in the tree, looking first among PCP's own.
func (tr *Tree) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	path, err := tr.PCP.Tool(name)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Err = err
	cmd.Env = tr.Env()
	cmd.Dir = tr.LogDir()
	cmd.WaitDelay = time.Second // a child may have inherited the output pipe
	return cmd
}

// Run runs a program in the tree and returns its standard output and error,
// interleaved. Clients need no -h to reach the tree's pmcd.
func (tr *Tree) Run(name string, args ...string) (string, error) {
	return tr.RunInput("", name, args...)
}

// RunInput is like Run, with text on standard input, as dbpmda needs.
func (tr *Tree) RunInput(input, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	cmd := tr.Command(ctx, name, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return string(out), fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return string(out), nil
}

// Output is [Tree.Run] for a program that must succeed.
func (tr *Tree) Output(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := tr.Run(name, args...)
	Check(t, err)
	return out
}

// Background launches a program in the tree.
func (tr *Tree) Background(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	p, err := tr.Launch(tr.Command(context.Background(), name, args...))
	Check(t, err)
	return p
}

// Shell runs a bash script in dir until a command fails, and returns all that it printed. A script may compile
// everything on a busy machine, so its only limit is go test's own. Closing the tree ends what it leaves running.
func (tr *Tree) Shell(t *testing.T, dir, script string) (string, error) {
	t.Helper()
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-5*time.Second)) // in time to show the logs
		defer cancel()
	}
	cmd := tr.Command(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = dir
	shell, err := tr.Launch(cmd)
	Check(t, err)
	<-shell.done
	return shell.Output(), shell.err
}
