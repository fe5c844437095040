// Package proc reads processes through /proc, and finds the pmcd among them.
package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A Process is a process id. Nothing is known about 0, about a process that has
// ended, or on a system without /proc.
type Process int

// All returns the processes that are running.
func All() []Process {
	var all []Process
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			all = append(all, Process(pid))
		}
	}
	return all
}

func (p Process) path(file string) string { return fmt.Sprintf("/proc/%d/%s", p, file) }

// list returns a file of NUL-terminated strings.
func (p Process) list(file string) []string {
	data, _ := os.ReadFile(p.path(file))
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// Args returns the command line, which starts with the program.
func (p Process) Args() []string { return p.list("cmdline") }

// Environ returns the environment with which the process started.
func (p Process) Environ() []string { return p.list("environ") }

// Dir returns the working directory.
func (p Process) Dir() (string, error) { return os.Readlink(p.path("cwd")) }

// IsPMCD reports whether the process is a pmcd.
func (p Process) IsPMCD() bool { return p.isNamed("pmcd") }

func (p Process) isNamed(program string) bool {
	args := p.Args()
	return len(args) > 0 && filepath.Base(args[0]) == program
}

// Getenv returns one variable of [Process.Environ], or "".
func (p Process) Getenv(name string) string {
	for _, setting := range p.Environ() {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}

// PathOption returns the file that the command line gives for any of the flags, or "".
func (p Process) PathOption(flags ...string) string {
	path := Option(p.Args(), flags...)
	if path != "" && !filepath.IsAbs(path) {
		dir, _ := p.Dir()
		return filepath.Join(dir, path)
	}
	return path
}

// Option returns the last value that args give for any of the flags, or "".
func Option(args []string, flags ...string) (value string) {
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

// A Status is what the kernel says about a process. That of one that has ended is zero.
type Status struct {
	Name            string
	Parent          Process
	Stopped         bool
	Owner           syscall.Credential // its effective ids
	Caught, Blocked SignalSet
}

// A SignalSet has a bit for each signal.
type SignalSet uint64

// Has reports whether sig is in the set.
func (s SignalSet) Has(sig syscall.Signal) bool { return s&(1<<(sig-1)) != 0 }

// Status returns what the kernel says about the process now.
func (p Process) Status() Status {
	text, _ := os.ReadFile(p.path("status"))
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	ids := func(field string) (ids []uint32) {
		for word := range strings.FieldsSeq(fields[field]) {
			id, _ := strconv.ParseUint(word, 10, 32) // The kernel wrote these numbers.
			ids = append(ids, uint32(id))
		}
		return ids
	}
	const effective = 1 // It follows the real id.
	uids, gids := ids("Uid"), ids("Gid")
	if len(uids) <= effective || len(gids) <= effective || strings.HasPrefix(fields["State"], "Z") {
		return Status{}
	}
	parent, _ := strconv.Atoi(fields["PPid"])
	caught, _ := strconv.ParseUint(fields["SigCgt"], 16, 64)
	blocked, _ := strconv.ParseUint(fields["SigBlk"], 16, 64)
	return Status{
		Name: fields["Name"], Parent: Process(parent), Stopped: strings.HasPrefix(fields["State"], "T"),
		Owner:  syscall.Credential{Uid: uids[effective], Gid: gids[effective], Groups: ids("Groups")},
		Caught: SignalSet(caught), Blocked: SignalSet(blocked),
	}
}

// Parent returns the parent, or 0.
func (p Process) Parent() Process { return p.Status().Parent }
