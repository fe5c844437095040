// Package gotool runs the go command.
package gotool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// ErrMissing means that there is no go command on PATH.
var ErrMissing = errors.New("the go command is not on PATH: install Go from https://go.dev/dl")

// Run runs the go command in dir, with env added to its environment. It returns
// the standard output, even with an error. The error holds the standard error.
func Run(ctx context.Context, dir string, env []string, args ...string) ([]byte, error) {
	return output(ctx, command(ctx, dir, env, args...))
}

// Build compiles source, a package's folder or one file, to the absolute path out.
// It uses no cgo unless the user's environment asks for that.
func Build(ctx context.Context, source, out string, env []string, flags ...string) error {
	dir, pkg := source, "."
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		dir, pkg = filepath.Split(source)
	}
	cmd := command(ctx, dir, env, slices.Concat([]string{"build", "-o", out}, flags, []string{pkg})...)
	// The go command leaves its work folder and its compilers behind when it is killed.
	cmd.Env = append(cmd.Env, "GOTMPDIR="+filepath.Dir(out), "CGO_ENABLED="+cmp.Or(os.Getenv("CGO_ENABLED"), "0"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	_, err := output(ctx, cmd)
	return err
}

func command(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	return cmd
}

func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return out, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return out, ErrMissing
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // A child that outlives it, such as ssh's, is no failure.
		return out, fmt.Errorf("go %s: %w\n%s", cmd.Args[1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
