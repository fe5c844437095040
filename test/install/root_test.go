package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// unprivilegedSite has a pmcd that has given up root, with or without pmdaroot to start its agents.
func unprivilegedSite(t *testing.T, pmdaroot bool) *site {
	t.Helper()
	t.Parallel()
	tree, c := pcplab.NewUnprivilegedTree(t), pcplab.Config{Self: true}
	if pmdaroot {
		// pmcd can reach pmdaroot only as root, so it must have an agent to start by then.
		first := pcplab.Pipe("first", 9, pcplab.Build(t, "./test/install/testdata/acme"), "-root=first -l first.log")
		c.Agents, c.Env = []string{tree.Pmdaroot(t), first}, []string{"PMCD_ROOT_AGENT=1"}
	}
	return startSite(t, tree, c)
}

func TestTrialRunsHaveThePrivilegeOfTheInstalledAgent(t *testing.T) {
	for name, pmdaroot := range map[string]bool{"pmdaroot": true, "pmcd": false} {
		t.Run("started by "+name, func(t *testing.T) {
			s := unprivilegedSite(t, pmdaroot)
			// Only root can reach this copy, or the temporary folder.
			private := t.TempDir()
			agent, note := filepath.Join(private, "acme"), s.Path("log/note")
			pcplab.Check(t, os.Chmod(private, 0o700))
			pcplab.Check(t, pcplab.WriteExecutable(agent, s.read(s.acme), 0o700))
			s.Setenv("TMPDIR", private)
			want := fmt.Sprintf("started as %d, runs as %[1]d\n", s.UID())
			if pmdaroot {
				want = fmt.Sprintf("started as 0, runs as %d\n", s.UID())
			}
			for _, command := range []string{"run", "check", "package -o " + private + "/out", "install --dry-run", "install", "install"} {
				out := s.shell(private, fmt.Sprintf("umask 077; %s %s %s -- -disks=a -note %s", s.pmdactl, command, agent, note))
				if got := s.read(note); got == "" || strings.ReplaceAll(got, want, "") != "" || strings.Contains(out, "denied") {
					t.Errorf("%s: want only %q, got\n%s%s", command, want, got, out)
				}
				pcplab.Check(t, os.Truncate(note, 0))
			}
		})
	}
}

func TestTrialRunsOfCAndPythonAgentsGiveUpRoot(t *testing.T) {
	s := unprivilegedSite(t, true)
	_, err := s.PCP.Python()
	pcplab.Check(t, err)
	script, err := filepath.Abs("testdata/pmdawho.python")
	pcplab.Check(t, err)
	names := s.WriteFile(t, "who.pmns", "who {\n uid 474:0:0\n}\n")
	for _, args := range [][]string{{"run", script}, {"run", pcplab.BuildC(t, "pmdawho", "testdata/who.c"), "--pmns", names}} {
		if out := s.ok(args...); !regexp.MustCompile(fmt.Sprintf(`(?s)who\.uid.*\s%d\b`, s.UID())).MatchString(out) {
			t.Errorf("%q: want the user %d in\n%s", args, s.UID(), out)
		}
	}
}

func TestInstallUnderAnUnprivilegedPMCD(t *testing.T) {
	for name, pmdaroot := range map[string]bool{"pmdaroot": true, "pmcd": false} {
		t.Run("started by "+name, func(t *testing.T) {
			s := unprivilegedSite(t, pmdaroot)
			files := s.files()
			s.ok("install", s.acme, "--", "-size=u32", "-disks=a,bb")
			logger := s.Record(t, "acme")
			logger.Await(t, `"bb"] value 2`)

			// The socket, the saved ids and the logger all belong to PCP's user.
			old, socket := s.pid(), "unix:"+s.Path("run/acme.socket")
			s.has(s.ok("install", s.acme, "--socket", socket, "--", "-size=u64", "-disks=bb"), "Moved pmlogger", socket)
			s.ended(old)
			logger.Await(t, `[1 or "bb"] value 2`)
			info, err := os.Stat(s.StateDir() + "/400.catalog")
			pcplab.Check(t, err)
			if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != s.UID() {
				t.Errorf("the saved ids belong to user %d", owner)
			}
			old = s.pid()
			s.ok("remove", "acme")
			s.ended(old)
			pcplab.Check(t, os.Remove(s.Path(rulesFile)))
			s.unchanged(files)
		})
	}
}
