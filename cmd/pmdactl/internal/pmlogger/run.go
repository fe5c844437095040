package pmlogger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
)

// command prepares a program to run as the logger's user, if we are root. That
// user can see into the process, so it gets no terminal and little of our environment.
func (l *Logger) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() == 0 && l.owner.Uid != 0 {
		cmd.SysProcAttr.Credential = &l.owner
	}
	cmd.Env = append(proc.PCPEnviron(), "LC_ALL=C")
	return cmd
}

// Tool returns the path of one of PCP's programs. Which folder has it depends on the version.
func Tool(get func(setting string) string, name string) string {
	path := filepath.Join(get("PCP_BIN_DIR"), name)
	if _, err := os.Stat(path); err != nil {
		return filepath.Join(get("PCP_BINADM_DIR"), name)
	}
	return path
}

// output runs a program as the logger's user.
func (l *Logger) output(ctx context.Context, program string, args ...string) (string, error) {
	return Output(l.command(ctx, program, args...))
}

// Output runs one of PCP's programs. An error has the last lines of its standard error, as warnings come first.
func Output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		lines := strings.Split(strings.TrimSpace(string(exit.Stderr)), "\n")
		err = fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, strings.Join(lines[max(0, len(lines)-4):], "\n"))
	}
	return string(out), err
}

// newArchiveAge is for how long an archive may be unreadable, as a logger names it before it writes anything there.
const newArchiveAge = 2 * time.Second

func (l *Logger) archiveIsNew() bool {
	info, err := os.Lstat(l.Archive + ".meta")
	return err == nil && time.Since(info.ModTime()) < newArchiveAge
}

// Recorded returns the metrics in the logger's current archive. A metric is there from the first
// record that has it. For a logger that pushes, the subtrees in its configuration stand in.
func (l *Logger) Recorded(ctx context.Context) (_ []string, err error) {
	if l.Pushes() {
		return l.Configured(ctx)
	}
	var out string
	retry.Until(ctx, newArchiveAge, func() bool {
		out, err = l.output(ctx, Tool(l.get, "pminfo"), "-a", l.Archive)
		return err == nil || !l.archiveIsNew()
	})
	if err != nil {
		return nil, fmt.Errorf("reading the archive of %v: %w", l, err)
	}
	return strings.Fields(out), nil
}
