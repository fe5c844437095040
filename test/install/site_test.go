// Package install_test drives the pmdactl command against real, private pmcds.
package install_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A site is a pmcd whose pmcd.conf looks like one that people have edited.
type site struct {
	*pcplab.PMCD
	t             *testing.T
	pmdactl, acme string
}

var stockAccess = []string{"[access]", `disallow ".*" : store;  # remote`, `allow "local:*" : all;`, `allow "unix:" : all;`}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return startSite(t, pcplab.NewTree(t), pcplab.Config{Self: true})
}

func startSite(t *testing.T, tree *pcplab.Tree, c pcplab.Config) *site {
	t.Helper()
	s := &site{t: t, pmdactl: pcplab.Build(t, "./cmd/pmdactl"), acme: pcplab.Build(t, "./test/install/testdata/acme")}
	c.Agents = slices.Concat([]string{"# Name  Id   IPC ", ""}, c.Agents, []string{"", "# zebra 9 pipe binary /gone"}, stockAccess)
	c.Env = append(c.Env, "UNDER_PMCD=1")
	tree.Setenv("PMCD_SOCKET", tree.Path("run/pmcd.socket"))
	s.PMCD = tree.Start(t, c)
	return s
}

// ok runs pmdactl, which must succeed.
func (s *site) ok(args ...string) string {
	s.t.Helper()
	return s.Output(s.t, s.pmdactl, args...)
}

// fails runs pmdactl, which must exit with status 1, print want and change no file.
func (s *site) fails(want string, args ...string) string {
	s.t.Helper()
	before := s.files()
	out, err := s.Run(s.pmdactl, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		s.t.Fatalf("pmdactl %q: got %v, want exit status 1\n%s", args, err, out)
	}
	s.has(out, want)
	s.unchanged(before)
	return out
}

func (s *site) has(text string, wants ...string) {
	s.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			s.t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func (s *site) read(path string) string {
	s.t.Helper()
	data, err := os.ReadFile(path)
	pcplab.Check(s.t, err)
	return string(data)
}

func (s *site) conf() string { return s.read(s.Get("PCP_PMCDCONF_PATH")) }

// files lists all that an install may touch, with modes and checksums.
func (s *site) files() string {
	s.t.Helper()
	var list strings.Builder
	for _, dir := range []string{"etc/pcp", "var/pmns", "var/pmdas", "var/config", "tmp"} {
		pcplab.Check(s.t, filepath.WalkDir(s.Path(dir), func(path string, _ fs.DirEntry, err error) error {
			if path == s.StateDir() {
				return fs.SkipDir // The agent writes there.
			}
			if info, err := os.Lstat(path); err == nil {
				data, _ := os.ReadFile(path)
				fmt.Fprintf(&list, "%s %v %.4x\n", path, info.Mode(), sha256.Sum256(data))
			}
			return err
		}))
	}
	return list.String()
}

func (s *site) unchanged(before string) {
	s.t.Helper()
	if now := s.files(); now != before {
		s.t.Errorf("the files were\n%s\nand are now\n%s", before, now)
	}
}

// value returns a metric's value as PCP's own client sees it, with no waiting.
func (s *site) value(metric string) string {
	s.t.Helper()
	out := s.Output(s.t, "pmprobe", "-v", metric)
	fields := strings.Fields(out)
	if len(fields) != 3 || fields[1] != "1" {
		s.t.Fatalf("pmprobe: %s", out)
	}
	return strings.Trim(fields[2], `"`)
}

func (s *site) pid() int {
	s.t.Helper()
	pid, err := strconv.Atoi(s.value("acme.pid"))
	pcplab.Check(s.t, err)
	return pid
}

func (s *site) gotArgs(want ...string) {
	s.t.Helper()
	if got := s.value("acme.args"); got != fmt.Sprintf("%x", strings.Join(want, "\x00")) {
		s.t.Errorf("the agent got the arguments %s, want %q", got, want)
	}
}

func (s *site) ended(pid int) {
	s.t.Helper()
	if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); len(args) > 0 {
		s.t.Errorf("process %d still runs: %q", pid, args)
	}
}

// shell runs a script in dir, which must succeed.
func (s *site) shell(dir, script string) string {
	s.t.Helper()
	out, err := s.Shell(s.t, dir, script)
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return out
}

// putOnPath makes a script the first of its name on PATH, and returns its folder.
func (s *site) putOnPath(name, script string) string { return s.PutOnPath(s.t, name, script) }

func (s *site) allowStockScripts() { s.AllowStockScripts(s.t) }

// linkFromPCP puts files of PCP's pmns folder into the tree's.
func (s *site) linkFromPCP(names ...string) {
	s.t.Helper()
	for _, name := range names {
		pcplab.Check(s.t, os.Symlink(filepath.Join(s.PCP.Get("PCP_VAR_DIR"), "pmns", name), s.Path("var/pmns", name)))
	}
}

// awkwardArgs are what a shell, pmcd.conf or pmdaroot would each mangle.
var awkwardArgs = []string{"two words", "", `"quoted"`, "it's", "#hash", "$(touch owned)", `back\`, "new\nline", "*", "é"}

// crash kills an agent, and waits until it has ended.
func (s *site) crash(pid int) {
	s.t.Helper()
	pcplab.Check(s.t, syscall.Kill(pid, syscall.SIGKILL))
	pcplab.Eventually(s.t, func() error {
		if tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)); len(tasks) > 1 {
			return errors.New("the agent still has threads")
		}
		return nil
	})
}
