package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// exitTimeout is how long an agent gets to end, after a hang-up and after each signal.
const exitTimeout = 2 * time.Second

// A process is read through /proc. Where there is none, nothing is known about it.
type process int

func (p process) path(file string) string { return fmt.Sprintf("/proc/%d/%s", p, file) }

// list returns a file of NUL-terminated strings, which is empty once the process has ended.
func (p process) list(file string) []string {
	data, _ := os.ReadFile(p.path(file))
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

func (p process) args() []string { return p.list("cmdline") }

func (p process) runs(command []string) bool { return index(p.args(), command) >= 0 }

func (p process) isPMCD() bool { return p.isNamed("pmcd") }

func (p process) isNamed(program string) bool {
	args := p.args()
	return len(args) > 0 && filepath.Base(args[0]) == program
}

func (p process) getenv(name string) string {
	for _, setting := range p.list("environ") {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}

// pathOption returns the file that the command line gives for any of the flags, or "".
func (p process) pathOption(flags ...string) string {
	path := option(p.args(), flags...)
	if path != "" && !filepath.IsAbs(path) {
		dir, _ := os.Readlink(p.path("cwd"))
		return filepath.Join(dir, path)
	}
	return path
}

// option returns the last value that args give for any of the flags, or "".
func option(args []string, flags ...string) (value string) {
	for i, arg := range args {
		name, joined, isJoined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(flags, name):
		case isJoined:
			value = joined
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

func processes() []process {
	var all []process
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			all = append(all, process(pid))
		}
	}
	return all
}

// status returns the numbers on one line of the process's status.
func (p process) status(field string) []uint32 {
	status, _ := os.ReadFile(p.path("status"))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	line, _, _ := strings.Cut(rest, "\n")
	var numbers []uint32
	for word := range strings.FieldsSeq(line) {
		if n, err := strconv.ParseUint(word, 10, 32); err == nil {
			numbers = append(numbers, uint32(n))
		}
	}
	return numbers
}

func (p process) parent() process {
	if pid := p.status("PPid"); len(pid) == 1 {
		return process(pid[0])
	}
	return 0
}

// processesOf returns the processes that pmcd, or its pmdaroot, started for an
// agent. Those of a socket agent include orphans of an earlier pmcd, which hold its address.
func processesOf(o *configured, pmcd process) []process {
	if len(o.Process) == 0 {
		return nil
	}
	return slices.DeleteFunc(processes(), func(p process) bool {
		if !p.runs(o.Process) {
			return true
		}
		started := pmcd != 0 && (p.parent() == pmcd || p.parent().parent() == pmcd)
		orphaned := o.Kind.IsSocket() && p.parent() == 1
		return !started && !orphaned
	})
}

// stop ends the processes of an agent that pmcd has let go. pmcd only closes
// the channel, which ends neither a hung agent nor one that keeps listening.
func stop(ctx context.Context, o *configured, running []process) error {
	gone := func() bool {
		running = slices.DeleteFunc(running, func(p process) bool { return !p.runs(o.Process) })
		return len(running) == 0
	}
	if !o.Kind.IsSocket() && poll(ctx, exitTimeout, gone) {
		return nil
	}
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if err := ctx.Err(); err != nil || gone() {
			return err
		}
		for _, p := range running {
			if err := syscall.Kill(int(p), sig); err != nil && !errors.Is(err, syscall.ESRCH) {
				return fmt.Errorf("ending process %d of %s: %w", p, o.Name, err)
			}
		}
		if poll(ctx, exitTimeout, gone) {
			return nil
		}
	}
	return fmt.Errorf("process %d of %s does not end", running[0], o.Name)
}
