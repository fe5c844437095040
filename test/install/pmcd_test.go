package install_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// Without pmcd's own agent there is no metric to store into, so the process must be found and signalled.
func TestFindsPMCDByEitherAddress(t *testing.T) {
	for _, unset := range []string{"PMCD_SOCKET", "PMCD_PORT"} {
		t.Run("no "+unset, func(t *testing.T) {
			t.Parallel()
			other := pcplab.Pipe("other", 9, pcplab.Build(t, "./test/install/testdata/acme"), "-root", "other")
			s := startSite(t, pcplab.NewTree(t), pcplab.Config{Agents: []string{other}, Roots: []string{pcplab.Dynamic("other", 9)}})
			s.Output(t, "env", "-u", unset, s.pmdactl, "install", s.acme)
			s.gotArgs()
			s.ok("remove", "other", "--force")
			s.Await(t, "Unknown metric name", "pminfo", "other")
		})
	}
}

func TestRefusesAnotherTreesPMCD(t *testing.T) {
	s := newSite(t)
	other := pcplab.Start(t, pcplab.Config{Self: true})
	s.Setenv("PMCD_SOCKET", other.Socket())
	s.Setenv("PMCD_PORT", strconv.Itoa(other.Port))
	s.fails("reads "+other.Get("PCP_PMCDCONF_PATH"), "install", s.acme)
	if strings.Contains(other.Log(), "RESTARTED") {
		t.Error("the other pmcd was signalled")
	}
}

func TestStoppedPMCD(t *testing.T) {
	s := newSite(t)
	files := s.files()
	pcplab.Check(t, s.Stop())
	s.fails("--offline", "install", s.acme)
	s.ok("install", s.acme, "--offline")
	s.has(s.fails("cannot reach pmcd", "status"), "acme", "unknown")
	pcplab.Check(t, s.Restart())
	s.Await(t, "value", "pminfo", "-f", "acme.pid")
	pcplab.Check(t, s.Stop())
	s.ok("remove", "acme")
	s.unchanged(files)
}

func TestPMCDRejectsItsFile(t *testing.T) {
	s := newSite(t)
	s.ok("install", s.acme)
	old := s.pid()
	s.WriteFile(t, "etc/pcp/pmcd/pmcd.conf", s.conf()+"nonsense;\n")
	s.has(s.fails("pmcd did not accept", "install", s.acme), "has errors")
	if s.pid() != old {
		t.Error("the running agent was disturbed")
	}
}

func TestLock(t *testing.T) {
	s := newSite(t)
	lock := s.Namespace() + ".lock"
	s.Output(t, "pmlock", lock)
	s.fails("is still locked", "remove", "acme", "--wait=50ms")

	run := s.Background(t, s.pmdactl, "install", s.acme, "--wait=1h", "--", "-fault=hang")
	run.Await(t, "Waiting for the lock")
	pcplab.Check(t, os.Remove(lock))
	s.Await(t, "starting", s.pmdactl, "status", "acme")
	if out, err := s.Run("pmlock", "-v", lock); err == nil || !strings.Contains(out, "File exists") {
		t.Fatalf("during an install, PCP's pmlock gives %v, %q", err, out)
	}
	s.fails("is still locked", "remove", "acme", "--wait=50ms")

	// The next run takes over the lock of a killed one, and does not wait for its hung agent.
	pcplab.Check(t, run.Kill())
	s.ok("install", s.acme, "--")
	s.gotArgs()
}

func TestConcurrentInstalls(t *testing.T) {
	s := newSite(t)
	names := []string{"one", "two", "three"}
	var runs []*pcplab.Process
	for i, name := range names {
		runs = append(runs, s.Background(t, s.pmdactl, "install", s.acme, "--name", name, "--domain", strconv.Itoa(410+i), "--", "-root", name))
	}
	for _, run := range runs {
		if err := run.Wait(); err != nil {
			t.Fatal(err, run.Output())
		}
	}
	for _, name := range names {
		s.value(name + ".pid")
	}
}

func TestNamesSurviveRebuild(t *testing.T) {
	s := newSite(t)
	s.allowStockScripts()
	s.linkFromPCP("Rebuild", "root_pmcd", "root_xfs")
	s.ok("install", s.acme)
	// An upgrade of PCP culls every top-level name that a root_* file has.
	s.ok("install", s.acme, "--name=inner", "--domain=401", "--root=xfs.inner", "--", "-root", "xfs.inner")
	s.has(s.ok("install", s.acme, "--name=inner"), "Keeping --root xfs.inner")
	for _, command := range []string{"./Rebuild", "./Rebuild -u"} {
		s.shell(s.Path("var/pmns"), command)
		pcplab.Check(t, s.Reload())
		s.value("acme.pid")
		s.value("xfs.inner.pid")
	}
	s.ok("remove", "inner")
	if strings.Contains(s.files()+s.read(s.Namespace()), "inner") {
		t.Errorf("inner has left traces:\n%s", s.files())
	}
}

// pmcd notices the death only when it passes on the credentials of pmdactl's connection, and restarts the agent just then.
func TestUpgradeOfAnAgentThatHasJustCrashed(t *testing.T) {
	for name, self := range map[string]bool{"with pmcd's own agent": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := pcplab.Pipe("other", 9, pcplab.Build(t, "./test/install/testdata/acme"), "-root", "other")
			s := startSite(t, pcplab.NewTree(t), pcplab.Config{Self: self, Agents: []string{other}, Roots: []string{pcplab.Dynamic("other", 9)}})
			s.ok("install", s.acme, "--", "-credentials")
			for range 2 { // The second time, pmcd leaves the agent dead.
				s.crash(s.pid())
				s.has(s.ok("install", s.acme), "Upgraded acme")
			}
			s.crash(s.pid())
			s.ok("remove", "acme")
		})
	}
}
