package install_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A recordedSite has what a stock host has: a pmcd that has given up root, if
// the test can do that, and a pmlogger configuration that pmlogconf generated.
type recordedSite struct {
	*site
	depot, config string
}

func newRecordedSite(t *testing.T) *recordedSite {
	t.Helper()
	t.Parallel()
	newTree := pcplab.NewTree
	if os.Geteuid() == 0 {
		newTree = pcplab.NewUnprivilegedTree
	}
	s := &recordedSite{site: startSite(t, newTree(t), pcplab.Config{Self: true}), depot: pcplab.Build(t, "./test/install/testdata/depot")}
	s.config = s.Path("var/config/pmlogger/config.default")
	s.WriteFile(t, "var/config/pmlogconf/host", "#pmlogconf-setup 2.0\nident\tthe host\nforce\tinclude\ndelta\t50 msec\n\tpmcd.numagents\n")
	s.generateConfig()
	return s
}

// generateConfig does what PCP does before it starts the host's pmlogger.
func (s *recordedSite) generateConfig() {
	s.t.Helper()
	if out, err := s.AsPCPUser(s.Command(s.t.Context(), "pmlogconf", "-r", "-c", "-q", "-h", "local:", s.config)).CombinedOutput(); err != nil {
		s.t.Fatalf("pmlogconf: %v\n%s", err, out)
	}
}

func (s *recordedSite) startPrimary() *pcplab.Logger {
	s.t.Helper()
	return s.StartLogger(s.t, pcplab.LoggerConfig{File: "config.default", Options: []string{"-P"}})
}

// archives checks, with no waiting, which of depot's metrics the newest archive has.
func (s *recordedSite) archives(logger *pcplab.Logger, want string) {
	s.t.Helper()
	var got []string
	for _, name := range []string{"control.recorded", "extra0", "jobs.done", "queue.depth", "version"} {
		if strings.Contains(logger.Dump(), "(depot."+name+"): value") {
			got = append(got, name)
		}
	}
	if strings.Join(got, " ") != want {
		s.t.Errorf("the archive has %q, want %q", got, want)
	}
}

func (s *recordedSite) statusIs(recorded string) {
	s.t.Helper()
	if out := s.ok("status", "depot"); !regexp.MustCompile(`RECORDED.*\ndepot +401 +running +\d+ +` + recorded + ` `).MatchString(out) {
		s.t.Errorf("want %q for RECORDED:\n%s", recorded, out)
	}
}

func (s *recordedSite) hasNoGroups() {
	s.t.Helper()
	if groups, _ := filepath.Glob(s.Path("var/config/pmlogconf/depot*")); len(groups) > 0 || strings.Contains(s.read(s.config), "depot") {
		s.t.Errorf("groups %v, and the configuration:\n%s", groups, s.read(s.config))
	}
}

func TestRecordUpgradeAndRemove(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	s.has(s.ok("install", s.depot), "depot is not being recorded", "pmdactl record depot")
	s.statusIs("no")
	s.has(s.ok("install", s.depot, "--record", "--dry-run"), "depot.pmdactl-once", "+\tdepot.version")
	s.hasNoGroups()

	s.has(s.ok("install", s.depot, "--record-interval", "50ms"), "depot every 50ms: 3 metrics", "is recording 3 metrics of depot in "+logger.Dir, "'depot.*'")
	s.archives(logger, "jobs.done queue.depth version")
	s.statusIs("yes")
	logger.AwaitRecords(t, 3, "depot.queue.depth")
	if n := strings.Count(logger.Dump(), "(depot.version)"); n != 1 {
		t.Errorf("the discrete metric was recorded %d times", n)
	}
	var config syscall.Stat_t
	if err := syscall.Stat(s.config, &config); err != nil || int(config.Uid) != s.UID() {
		t.Errorf("the configuration has the owner %d, %v", config.Uid, err)
	}

	// An upgrade keeps the choice, and takes in new metrics. One that changes nothing keeps the archive.
	s.has(s.ok("install", s.depot, "--", "-extra", "1"), "is recording 4 metrics")
	s.archives(logger, "extra0 jobs.done queue.depth version")
	archive := logger.Archive()
	s.has(s.ok("install", s.depot), "is recording 4 metrics of depot in "+archive+"\n")
	logger.AwaitRecords(t, 2, "depot.extra0")

	s.ok("install", s.depot, "--record-metrics", "depot.queue")
	s.archives(logger, "queue.depth")
	s.has(s.ok("install", s.depot, "--record=false"), "no longer recorded")
	s.configures("")
	s.statusIs("no")

	s.ok("install", s.depot, "--record-metrics", "depot.version") // The periodic group is empty.
	s.archives(logger, "version")
	s.has(s.ok("remove", "depot"), "no longer recorded")
	s.hasNoGroups()
	logger.AwaitRecords(t, 2, "pmcd.numagents")
	s.archives(logger, "")
	logger.Finish(t)
	s.Merge(t, logger.Archives()...)
}

func TestRecordWithNoLoggerRunning(t *testing.T) {
	s := newRecordedSite(t)
	s.has(s.ok("install", s.depot, "--record"), "pmlogger is not running")
	s.generateConfig()
	logger := s.startPrimary()
	logger.Await(t, "value 22")
	s.statusIs("yes")
}

func TestRecordRefusals(t *testing.T) {
	s := newRecordedSite(t)
	s.fails("choose from depot", "install", s.depot, "--record-metrics", "kernel")
	s.fails("no metric at or below depot.queu", "install", s.depot, "--record-metrics", "depot.queu")
	s.hasNoGroups()
	for _, flag := range []string{"--record-interval=0", "--record-interval=1us", "--record-metrics=a}b"} {
		_, err := s.Run(s.pmdactl, "install", s.depot, flag)
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

// A low -L keeps the agent small. Without a trial run, only the running agent shows its size.
func TestRecordRefusesTooManyMetrics(t *testing.T) {
	t.Parallel()
	s := startSite(t, pcplab.NewTree(t), pcplab.Config{Self: true, Options: []string{"-L", "4096"}})
	const want = "cannot record 1022 metrics beside the host's 0: pmlogger can ask pmcd for only 1017"
	depot := pcplab.Build(t, "./test/install/testdata/depot")
	s.fails(want, "install", depot, "--record", "--dry-run", "--", "-extra", "1020")
	s.fails(want, "install", depot, "--name", "depot", "--domain", "401", "--root", "depot", "--record", "--", "-extra", "1020")
	if groups, _ := os.ReadDir(s.Path("var/config/pmlogconf")); len(groups) > 0 {
		t.Errorf("it left %v", groups)
	}
}

func TestRecordLeavesAHandWrittenConfigurationAlone(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"pmcd.numagents"}, Options: []string{"-P"}})
	before := s.read(logger.Dir + "/config")
	out, err := s.Run(s.pmdactl, "install", s.depot, "--record")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Errorf("exit: %v", err)
	}
	s.has(out, "depot is installed, but is not being recorded", "log advisory on default { depot.jobs depot.queue }")
	s.has(s.ok("install", s.depot, "--record-optional"), "Warning: depot is not being recorded")
	if logger.AwaitRecords(t, 2, "pmcd.numagents"); s.read(logger.Dir+"/config") != before || len(logger.Archives()) != 1 {
		t.Error("the logger was changed")
	}
}

// PCP's user has replaced the configuration with a link to a file of root's.
func TestRecordHasOnlyTheRightsOfPCPsUser(t *testing.T) {
	s := newRecordedSite(t)
	if s.UID() == os.Getuid() {
		t.Skip("needs root")
	}
	logger := s.startPrimary()
	text := s.read(s.config)
	precious := s.WriteFile(t, "etc/precious", text)
	pcplab.Check(t, errors.Join(os.Chmod(precious, 0o600), os.Remove(s.config), os.Symlink(precious, s.config)))
	s.has(s.ok("install", s.depot, "--record-optional"), "Warning: depot is not being recorded", "Permission denied")
	if logger.AwaitRecords(t, 2, "pmcd.numagents"); s.read(precious) != text {
		t.Error("root's file was changed")
	}
}

func TestRecordWhatTheAgentListsAsStandard(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	args := []string{"--", "-offer", "depot.control depot.late", "-late", s.Path("late")}
	s.ok(append([]string{"install", s.depot, "--record-interval", "50ms"}, args...)...)
	s.archives(logger, "control.recorded")
	s.WriteFile(t, "late", "")
	logger.Await(t, "(depot.late.count): value 44")
}

func TestRecordAfterAKill(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	s.ok("install", s.depot, "--record-interval", "1h")
	if !s.killAt("configure the recording", "install", s.depot, "--record-interval", "50ms") {
		t.Error("it was not killed")
	}
	s.ok("install", s.depot, "--record-interval", "50ms")
	logger.AwaitRecords(t, 3, "depot.queue.depth")

	if !s.killAt("write the files", "remove", "depot") {
		t.Error("it was not killed")
	}
	s.ok("remove", "depot")
	s.hasNoGroups()
	logger.AwaitRecords(t, 2, "pmcd.numagents")
	s.archives(logger, "")
}

func TestRecordTheHub(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	s.has(s.ok("install", pcplab.Build(t, "./cmd/pmdahub"), "--record-interval", "50ms", "--", "--record", "shop"), "is recording")
	s.has(s.read(s.config), "{\n\thub.control\n\thub.shop\n}")
	s.Background(t, pcplab.Build(t, "./test/hub/shop"))
	logger.Await(t, "(hub.shop.size): value 7")
}
