package pmlogger

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/pmdago/pmda/pcp"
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
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc([]string{"PCP_", "PMCD_", "PATH=", "LD_LIBRARY_PATH="}, func(prefix string) bool {
			return strings.HasPrefix(entry, prefix)
		})
	}), "LC_ALL=C")
	return cmd
}

// Run runs one of PCP's programs as the logger's user, and returns its output.
func (l *Logger) Run(ctx context.Context, tool string, args ...string) (string, error) {
	path := filepath.Join(l.get("PCP_BIN_DIR"), tool)
	if _, err := os.Stat(path); err != nil {
		path = filepath.Join(l.get("PCP_BINADM_DIR"), tool)
	}
	return l.output(ctx, path, args...)
}

func (l *Logger) output(ctx context.Context, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := l.command(ctx, program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(program), err, lastLines(stderr.String()))
	}
	return string(out), nil
}

// lastLines returns the end of what a program printed, safe to show on root's terminal.
func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.Join(lines[max(0, len(lines)-3):], "; "))
}

// ConfigText returns the logger's configuration, as its user can read it.
func (l *Logger) ConfigText(ctx context.Context) (string, error) {
	const limit = "16777216"
	return l.output(ctx, "head", "-c", limit, "--", l.Config)
}

func (l *Logger) archiveIsNew() bool {
	info, err := os.Lstat(l.Archive + ".meta")
	return err == nil && time.Since(info.ModTime()) < 2*time.Second
}

// Metrics returns the names and ids of the metrics in the logger's current
// archive. A metric is there from the first record that has it.
func (l *Logger) Metrics(ctx context.Context) (map[string]pcp.PMID, error) {
	out, err := l.Run(ctx, "pminfo", "-m", "-a", l.Archive)
	// A logger names its new archive a moment before it writes anything there.
	for try := 0; err != nil && try < 20 && l.archiveIsNew() && ctx.Err() == nil; try++ {
		time.Sleep(100 * time.Millisecond)
		out, err = l.Run(ctx, "pminfo", "-m", "-a", l.Archive)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the archive of %v: %w", l, err)
	}
	metrics := map[string]pcp.PMID{}
	for line := range strings.Lines(out) {
		var name string
		var domain, cluster, item int
		if _, err := fmt.Sscanf(line, "%s PMID: %d.%d.%d", &name, &domain, &cluster, &item); err == nil {
			metrics[name] = pcp.NewPMID(domain, cluster, item)
		}
	}
	return metrics, nil
}
