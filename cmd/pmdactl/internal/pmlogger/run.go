package pmlogger

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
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
	return outputOf(l.command(ctx, program, args...))
}

func outputOf(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, lastLines(stderr.String()))
	}
	return string(out), nil
}

// lastLines returns the end of what a program printed, on one line.
func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return view.OneLine(strings.Join(lines[max(0, len(lines)-3):], "; "))
}

func (l *Logger) archiveIsNew() bool {
	info, err := os.Lstat(l.Archive + ".meta")
	return err == nil && time.Since(info.ModTime()) < 2*time.Second
}

// Recorded returns the metrics in the logger's current archive. A metric is there from the first
// record that has it. For a logger that pushes, the subtrees in its configuration stand in.
func (l *Logger) Recorded(ctx context.Context) ([]string, error) {
	if l.Pushes() {
		return l.Configured(ctx)
	}
	pminfo := Tool(l.get, "pminfo")
	out, err := l.output(ctx, pminfo, "-a", l.Archive)
	// A logger names its new archive a moment before it writes anything there.
	for try := 0; err != nil && try < 20 && l.archiveIsNew() && ctx.Err() == nil; try++ {
		time.Sleep(100 * time.Millisecond)
		out, err = l.output(ctx, pminfo, "-a", l.Archive)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the archive of %v: %w", l, err)
	}
	return strings.Fields(out), nil
}
