package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// runScript runs a script in a process group of its own. If the script fails
// to deliver, the whole group is killed, so that no child is left hanging.
func runScript(ctx context.Context, path string, read func(io.Reader) error) error {
	cmd := exec.CommandContext(ctx, path)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = scriptAttributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return explainStart(err)
	}
	// A child that has left the group may hold the pipe open.
	defer context.AfterFunc(ctx, func() { stdout.Close() })()

	if err := read(stdout); err != nil {
		_ = cmd.Cancel() // the group may be gone already
		_ = cmd.Wait()
		return err
	}
	return cmd.Wait()
}

func explainStart(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("the interpreter on its #! line was not found; does the file have Windows line ends?")
	case errors.Is(err, syscall.ENOEXEC):
		return errors.New("it is executable, but #! is not at its very start")
	}
	return fmt.Errorf("cannot run it: %w", err)
}
