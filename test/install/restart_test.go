package install_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestRestart(t *testing.T) {
	s := newSite(t)
	s.upgrade("-config=" + s.WriteFile(t, "acme.conf", "-size=u32"))
	logger, old, files := s.Record(t, "acme", "pmcd.numagents"), s.pid(), s.files()
	s.has(s.ok("restart", "acme"), "Restarted acme", "Fetched 4 values")
	s.ended(old)
	s.unchanged(files)
	logger.Await(t, fmt.Sprintf("value %d\n", s.pid()), "acme.pid")
	s.hasArchives(logger, 1)

	old = s.pid()
	s.WriteFile(t, "acme.conf", "-colour=red")
	s.has(s.fails("flag provided but not defined: -colour", "restart", "acme"), "left as it is")
	s.WriteFile(t, "acme.conf", "-size=string")
	s.fails("--allow-changes", "restart", "acme")
	if s.pid() != old {
		t.Error("the old process was disturbed")
	}

	s.WriteFile(t, "acme.conf", "-colour=red")
	s.fails("flag provided but not defined: -colour", "restart", "acme", "--force")
	logger.AwaitRecords(t, 2, "pmcd.numagents")
	s.WriteFile(t, "acme.conf", "-size=u32")
	s.ok("restart", "acme")
	logger.Await(t, narrow)

	s.WriteFile(t, "acme.conf", "-size=u64")
	s.has(s.ok("restart", "acme"), "changed acme.size", "Moved pmlogger")
	logger.Await(t, wide)
	s.has(s.merge(logger), narrow, wide)

	s.fails(`no agent named "other"`, "restart", "other")
	s.fails("cannot start pmcd by itself", "restart", "pmcd")
}

// The logger has no record due, and would exit at its next one if it had kept its archive.
func TestRestartThatFailsOnlyUnderPMCD(t *testing.T) {
	s := newSite(t)
	s.upgrade("-config=" + s.WriteFile(t, "acme.conf", ""))
	logger := s.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"acme", "pmcd.numagents"}, Interval: "1 hour"})
	logger.Await(t, "acme.pid")
	s.WriteFile(t, "acme.conf", "-fault=setup")
	s.has(s.fails("the widget is missing", "restart", "acme"), "Moved pmlogger")
	logger.Await(t, "pmcd.numagents")
}

// The agent hangs in its set-up until pmcd has been restarted, so the loggers are held all that time.
func TestPMCDRestartsDuringAnUpgrade(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32")
	moved, paused := s.Record(t, "acme"), s.Record(t, "acme.pid")
	moved.Await(t, narrow)
	install := s.Background(t, s.pmdactl, "install", s.acme, "--wait=1m", "--", "-size=u64", "-await="+s.Path("go"))
	s.Await(t, "waiting for the file", "cat", s.LogDir()+"/acme.log")
	pcplab.Check(t, s.Stop())
	s.WriteFile(t, "go", "")
	install.Await(t, "Waiting for pmcd")
	pcplab.Check(t, s.Restart())
	if err := install.Wait(); err != nil || strings.Contains(install.Output(), "Warning") {
		t.Fatal(err, install.Output())
	}
	moved.Await(t, wide)
	paused.Await(t, fmt.Sprintf("value %d\n", s.pid()))
}
