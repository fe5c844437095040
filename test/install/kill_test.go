package install_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// killAt runs a pmdactl that kills itself at a checkpoint, and reports whether it got that far.
func (s *site) killAt(checkpoint string, args ...string) bool {
	s.t.Helper()
	killable := pcplab.Build(s.t, "./cmd/pmdactl/testdata/killable")
	out, _ := s.Run("env", append([]string{"KILL_AT=" + checkpoint, killable}, args...)...)
	_, at, killed := strings.Cut(out, "killed at:")
	if killed {
		s.t.Logf("%s was killed at:%s", args[0], at)
	}
	return killed
}

// siteForKills has a temporary folder of its own, which files lists too. Its
// agent is a small script that becomes the real one, as it is copied many times.
func siteForKills(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := startSite(t, pcplab.NewTree(t), pcplab.Config{Self: true})
	s.Setenv("TMPDIR", s.Path("tmp"))
	s.acme = s.script("v1/acme", `exec -a "$0" `+s.acme+` "$@"`)
	return s
}

func (s *site) script(name, text string) string {
	s.t.Helper()
	return s.WriteProgram(s.t, name, "#!/bin/bash\n"+text+"\n")
}

func TestInstallAndRemoveAfterAKillAtEachStep(t *testing.T) {
	s := siteForKills(t)
	install, remove := []string{"install", s.acme, "--", "two words"}, []string{"remove", "acme"}
	absent := s.files()
	s.ok(install...)
	installed := s.files()
	s.ok(remove...)
	for n, killed := 1, true; killed && !t.Failed(); n++ {
		if killed = s.killAt(strconv.Itoa(n), install...); killed {
			s.ok(install...)
		} else if n < 15 {
			t.Errorf("an install has only %d checkpoints", n)
		}
		s.unchanged(installed)
		s.gotArgs("two words")
		pid := s.pid()
		if s.killAt(strconv.Itoa(n), remove...) {
			killed = true
			// After the last step, the only thing left to remove is the lock.
			if out, err := s.Run(s.pmdactl, remove...); err != nil {
				s.has(out, `no agent named "acme"`)
			}
		}
		s.unchanged(absent)
		s.ended(pid)
		s.Await(t, "Unknown metric name", "pminfo", "acme")
	}
}

func TestUpgradeAfterAKillAtEachStep(t *testing.T) {
	s := siteForKills(t)
	s.ok("install", s.acme, "--domain=401", "--", "kept")
	s.ok("install", s.acme, "--name=later", "--", "-root=later") // This gives the line a place to lose.
	// The two executables differ, so that each upgrade replaces one.
	versions := []string{s.script("v2/acme", s.read(s.acme)), s.acme}
	var want [2]string
	for i, version := range versions {
		s.ok("install", version)
		want[i] = s.files()
	}
	for n := 0; !t.Failed(); n++ {
		old := s.pid()
		if !s.killAt(strconv.Itoa(n+1), "install", versions[n%2]) {
			if n < 12 {
				t.Errorf("an upgrade has only %d checkpoints", n)
			}
			break
		}
		s.has(s.ok("install", versions[n%2]), "Keeping the arguments: kept", "Upgraded acme: domain 401")
		s.unchanged(want[n%2])
		s.gotArgs("kept")
		s.ended(old)
	}
}

func TestFailingUpgradeAfterAKill(t *testing.T) {
	s := siteForKills(t)
	s.ok("install", s.acme, "--", "good")
	files, bad := s.files(), []string{"install", s.acme, "--", "-fault=fetch", "two words"}
	for _, at := range []string{"start the new agent", "take out the new line", "stop both agents", "start the old agent"} {
		if !s.killAt(at, bad...) {
			t.Fatalf("there is no checkpoint %q", at)
		}
		out, _ := s.Run(s.pmdactl, bad...)
		s.has(out, "was cut off", "the widget is broken", "All changes were undone")
		s.unchanged(files)
		s.Await(t, fmt.Sprintf("%x", "good"), "pminfo", "-f", "acme.args")
	}
}

func TestRollbackAfterAKillKeepsLaterEdits(t *testing.T) {
	s := siteForKills(t)
	s.ok("install", s.acme, "--", "kept")
	if !s.killAt("write the files", "install", s.acme, "--", "-root=acme,more") {
		t.Fatal("the install was not killed")
	}
	s.has(s.ok("status"), "was cut off")
	s.has(s.ok("remove", "acme", "--dry-run"), "is unfinished")
	s.WriteFile(t, "etc/pcp/pmcd/pmcd.conf", "# by hand\n"+s.conf())
	s.WriteFile(t, "var/pmns/root", strings.Replace(s.read(s.Namespace()), "root {\n", "root {\nbyhand 9:0:0\n", 1))

	s.has(s.ok("install", s.acme, "--name=other", "--domain=401", "--", "-root=other"), "An earlier run for acme was cut off", "undone")
	s.gotArgs("kept")
	s.has(s.conf(), "# by hand\n")
	if names := s.read(s.Namespace()); !strings.Contains(names, "byhand") || strings.Contains(names, "more") {
		t.Errorf("the namespace is\n%s", names)
	}
}
