package install_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The values of acme.size in 32 and in 64 bits.
const narrow, wide = "value 4000000000\n", "value 1099511627776\n"

const rulesFile = "var/config/pmlogrewrite/pmdactl_acme.conf"

// upgrade installs the version of the agent that args describe.
func (s *site) upgrade(args ...string) string {
	s.t.Helper()
	return s.ok(append([]string{"install", s.acme, "--"}, args...)...)
}

// merge stops the logger, treats its archives as pmlogger_daily does, and returns a dump of the result.
func (s *site) merge(logger *pcplab.Logger) string {
	s.t.Helper()
	logger.Finish(s.t)
	for _, archive := range logger.Archives() {
		s.Output(s.t, "pmlogrewrite", "-iq", "-c", s.Path("var/config/pmlogrewrite"), archive)
	}
	return s.Output(s.t, "pmdumplog", "-m", s.Merge(s.t, logger.Archives()...))
}

func (s *site) hasArchives(logger *pcplab.Logger, want int) {
	s.t.Helper()
	if got := logger.Archives(); len(got) != want {
		s.t.Errorf("want %d archives, got %q", want, got)
	}
}

func TestLosslessChangesAddUpAndArchivesMerge(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32", "-total=KiB", "-disks=a,bb")
	logger, bystander := s.Record(t, "acme"), s.Record(t, "acme.pid", "pmcd.numagents")
	logger.Await(t, narrow)

	v2, files := []string{"-size=u64", "-total=KiB", "-disks=a,bb"}, s.files()
	change := "changed acme.size: its type changed from uint32 to uint64"
	s.has(s.ok(append([]string{"install", s.acme, "--dry-run", "--"}, v2...)...), change, "+metric ", fmt.Sprintf("pmlogger %d would be moved", logger.PID()))
	s.unchanged(files)
	s.has(s.upgrade(v2...), change, fmt.Sprintf("Moved pmlogger %d", logger.PID()))
	logger.Await(t, wide)

	// An upgrade that fails takes its rules back, and recording goes on.
	s.fails("the widget exploded", "install", s.acme, "--", "-size=u64", "-total=bytes", "-disks=a,bb", "-fault=crash")
	logger.AwaitRecords(t, 2, "acme.size")

	s.has(s.upgrade("-size=u64", "-total=bytes", "-item=2", "-disks=a,bb"), "changed acme.total")
	logger.Await(t, "value 7\n", "acme.total")
	bystander.Await(t, fmt.Sprintf("value %d\n", s.pid()), "acme.pid")
	s.hasArchives(bystander, 1)

	// In another domain, each instance keeps its id though the first is gone.
	s.ok("install", s.acme, "--domain=401", "--replace", "--", "-size=u64", "-total=bytes", "-item=2", "-disks=bb")
	logger.Await(t, `[1 or "bb"] value 2`)
	bystander.Await(t, "401.", "acme.pid")

	s.hasArchives(logger, 5)
	merged := s.merge(logger)
	s.has(merged, narrow, wide, "401.0.2 (acme.total): value 5120000000\n", "401.0.2 (acme.total): value 7\n", `[0 or "a"] value 1`)
	if strings.Contains(merged, "value 5000000\n") || strings.Contains(merged, " 400.") {
		t.Errorf("not all was rewritten:\n%s", merged)
	}
	s.has(s.ok("remove", "acme"), s.Path(rulesFile)+" stays")
}

func TestOtherChangesAreRefused(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32")
	logger, pid := s.Record(t, "acme"), s.pid()
	logger.Await(t, narrow)
	for _, args := range [][]string{{"--", "-size=counter"}, {"--dry-run", "--", "-size=string"}, {"--offline", "--", "-size=string"}} {
		s.has(s.fails("  acme.size: its ", append([]string{"install", s.acme}, args...)...), "a new name", "--allow-changes")
	}
	if s.pid() != pid {
		t.Error("the old agent was disturbed")
	}
	s.has(s.ok("install", s.acme, "--allow-changes", "--", "-size=string"), "Archives that hold acme.size", "cannot be merged", "Moved pmlogger")
	logger.Await(t, `value "large"`)
}

func TestGoingBackToTheVersionBefore(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32", "-extra=acme.old")
	logger := s.Record(t, "acme")
	logger.Await(t, narrow)
	s.upgrade("-size=u64")
	logger.Await(t, wide)
	s.has(s.upgrade("-size=u32", "-extra=acme.old"), "Warning: Archives that hold acme.size from before", "Moved pmlogger")
	logger.Await(t, narrow, "acme.size")
	logger.Await(t, narrow, "acme.old")
	// Going forward again lets all merge.
	s.upgrade("-size=u64")
	logger.Await(t, wide)
	s.has(s.merge(logger), narrow, wide)
}

func TestAnIntegerBecomesADoubleOnlyWhenAllowed(t *testing.T) {
	s := newSite(t)
	s.upgrade("-late=i64")
	logger := s.Record(t, "acme")
	logger.Await(t, "value 2199023255552\n")
	s.has(s.fails("can be converted and merged", "install", s.acme, "--", "-late=double"), "--allow-changes")
	s.has(s.ok("install", s.acme, "--allow-changes", "--", "-late=double"), "rounds any value of acme.late above 2^53")
	logger.Await(t, "value 2.5\n")
	s.has(s.merge(logger), "value 2199023255552\n", "value 2.5\n")
}

func TestAMetricGetsItsNameBackFromASecondOne(t *testing.T) {
	s := newSite(t)
	s.upgrade("-found=gauge")
	logger := s.Record(t, "acme")
	logger.Await(t, "(acme.tree.found): value 1")
	s.has(s.upgrade("-found=counter"), "move from acme.tree.found to acme.tree.found_shape_", "--allow-changes")
	logger.Await(t, "acme.tree.found_shape_")
	s.has(s.ok("install", s.acme, "--allow-changes"), "changed acme.tree.found: its semantics")
	logger.Await(t, "(acme.tree.found): value 2")

	s.fails("the widget exploded", "install", s.acme, "--allow-changes", "--", "-found=gauge", "-fault=crash")
	if got := s.value("acme.tree.found"); got != "2" {
		t.Errorf("after a rollback, the metric is %s", got)
	}
}

func TestAddedRemovedAndRunTimeMetrics(t *testing.T) {
	s := newSite(t)
	s.upgrade("-extra=acme.old", "-late=u32")
	logger := s.Record(t, "acme")
	logger.Await(t, narrow, "acme.late")
	for _, flags := range [][]string{{"--dry-run"}, nil} {
		out := s.ok(slices.Concat([]string{"install", s.acme}, flags, []string{"--", "-extra=acme.new", "-late=u32"})...)
		if s.has(out, "added   acme.new\n", "removed acme.old\n"); strings.Contains(out, "acme.late") {
			t.Errorf("a metric that only pmcd sees counts as a change:\n%s", out)
		}
	}
	logger.AwaitRecords(t, 2, "acme.late")

	// A change that no trial run shows is found before any logger sees it.
	s.has(s.fails("  acme.late: its type", "install", s.acme, "--", "-extra=acme.new", "-late=string"), "All changes were undone")
	logger.AwaitRecords(t, 2, "acme.late")
	s.has(s.upgrade("-extra=acme.new", "-late=u64"), "Under pmcd", "changed acme.late", "Moved pmlogger")
	logger.Await(t, wide, "acme.late")
	s.has(s.merge(logger), "(acme.late): "+narrow, "(acme.late): "+wide, "(acme.old): "+narrow)
}

// A metric that no logger records is compared after the loggers have been released.
func TestALateRollbackHoldsTheLoggersAgain(t *testing.T) {
	s := newSite(t)
	s.upgrade("-late=u32")
	logger := s.Record(t, "acme.pid")
	s.fails("  acme.late: its type", "install", s.acme, "--", "-late=string")
	logger.Await(t, fmt.Sprintf("value %d\n", s.pid()))
	s.hasArchives(logger, 1)
}

func TestComparisonWhilePMCDIsStopped(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32")
	pcplab.Check(t, s.Stop())
	s.has(s.ok("install", s.acme, "--offline", "--", "-size=u64"), "changed acme.size")
	s.has(s.read(s.Path(rulesFile)), "U64")
	// The rules outlive the agent, and so does what they know of its archives.
	s.ok("remove", "acme")
	s.fails("acme.size", "install", s.acme, "--offline", "--", "-size=string")
}

func TestAnInstallAfterARemovalIsComparedWithWhatWasRecorded(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32")
	logger := s.Record(t, "acme", "pmcd.numagents")
	logger.Await(t, narrow)
	s.ok("remove", "acme")
	s.fails("  acme.size: its type", "install", s.acme, "--", "-size=string")
	s.has(s.upgrade("-size=u64"), "changed acme.size")
	s.has(s.read(s.Path(rulesFile)), "type if U32 -> U64")
}

func TestTrialRunGetsACopyOfTheIDs(t *testing.T) {
	s := newSite(t)
	// As after a collision, the saved id is not the one that the name gives.
	s.WriteFile(t, "var/config/pmda/400.catalog", "pmdago-catalog 1\nmetric 3000 7 \"acme.size\" 1 4294967295 3 0 \"\"\nend\n")
	s.upgrade("-size=u32")
	s.has(s.Output(t, "pminfo", "-m", "acme.size"), "400.3000.7")
	s.has(s.ok("install", s.acme, "--dry-run"), "The metrics are unchanged")
}

func TestRulesThatConflictAreNotPutInPlace(t *testing.T) {
	s := newSite(t)
	s.upgrade("-total=KiB")
	s.WriteFile(t, "var/config/pmlogrewrite/mine.conf", "metric acme.total { pmid -> 400.9.9 }\n")
	s.fails("conflict with another file", "install", s.acme, "--", "-total=KiB", "-item=2")
}

func TestLoggerThatCannotBeMovedIsNamed(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32")
	logger := s.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"acme"}, Archive: "fixed"})
	logger.Await(t, narrow)
	for _, flags := range [][]string{{"--dry-run"}, nil} {
		s.has(s.ok(slices.Concat([]string{"install", s.acme}, flags, []string{"--", "-size=u64"})...), fmt.Sprint("pmlogger ", logger.PID()), "fixed name")
	}
	// It was not left stopped, so it sees the change and exits.
	if err := logger.Wait(); err == nil || !strings.Contains(logger.Log(), "acme.size") {
		t.Errorf("pmlogger ended with %v:\n%s", err, logger.Log())
	}
}

func TestRecordingGoesOnAfterAKill(t *testing.T) {
	for _, at := range []string{"hold the pmloggers", "stop the old agent", "write the files", "verify the new agent", "release the pmloggers"} {
		t.Run(at, func(t *testing.T) {
			s := newSite(t)
			s.upgrade("-size=u32")
			logger := s.Record(t, "acme", "pmcd.numagents")
			logger.Await(t, narrow)
			if !s.killAt(at, "install", s.acme, "--", "-size=u64") {
				t.Fatal("the install was not killed")
			}
			logger.Eventually(t, func() error {
				if len(logger.Archives()) < 2 {
					return errors.New("the logger has not been moved")
				}
				return nil
			})
			logger.AwaitRecords(t, 2, "pmcd.numagents")
			s.upgrade("-size=u64")
			logger.Await(t, wide)
			s.has(s.merge(logger), narrow, wide)
		})
	}
}

// Without a pause, it would look its metrics up while the agent is absent.
func TestLoggerKeepsItsArchiveThroughAFailedUpgrade(t *testing.T) {
	s := newSite(t)
	s.upgrade("-size=u32")
	logger := s.Record(t, "acme")
	logger.Await(t, narrow)
	s.fails("the widget exploded", "install", s.acme, "--", "-size=u32", "-fault=crash")
	logger.AwaitRecords(t, 2, "acme.size")
	s.hasArchives(logger, 1)
}

func TestLoggerOutlivesARemoval(t *testing.T) {
	s := newSite(t)
	s.upgrade()
	logger := s.Record(t, "acme", "pmcd.numagents")
	logger.Await(t, "acme.pid")
	logger.Await(t, "pmcd.numagents")
	s.ok("install", s.acme, "--name=other", "--domain=401", "--", "-root=other")
	s.has(s.ok("remove", "acme"), "Moved pmlogger")
	s.ok("install", s.acme, "--name=other")
	logger.AwaitRecords(t, 2, "pmcd.numagents")
}

// answers checks which process listens at an address.
func (s *site) answers(network, address string, pid int) {
	s.t.Helper()
	conn, err := net.Dial(network, address)
	pcplab.Check(s.t, err)
	defer conn.Close()
	if got, err := io.ReadAll(conn); string(got) != strconv.Itoa(pid) {
		s.t.Errorf("process %s answers at %s (%v), want %d", got, address, err, pid)
	}
}

func TestTrialRunLeavesTheLiveAgentsAddressesAlone(t *testing.T) {
	s := newSite(t)
	port, path := strconv.Itoa(pcplab.Port(t)), s.Path("run/own.socket")
	listen := "-listen=" + port + "," + path
	s.upgrade(listen, "-size=u32")
	// The file's name does not tell which agent this is.
	renamed := s.WriteProgram(t, "v2", s.read(s.acme))

	out := s.ok("install", s.acme, "--dry-run", "--", listen, "-size=u64")
	if _, err := s.Run("unshare", "--net", "--mount", "true"); err == nil {
		s.has(out, "changed acme.size")
		s.has(s.ok("install", renamed, "--dry-run", "--", listen, "-size=u64"), "changed acme.size")
	} else {
		s.has(out, "only once the new agent runs")
	}
	s.answers("tcp", "127.0.0.1:"+port, s.pid())
	s.answers("unix", path, s.pid())

	s.fails("no such file", "install", s.acme, "--pmns", s.Path("absent"))

	// An agent that needs the host's network too is compared once it runs.
	dial := "-dial=" + strconv.Itoa(s.Port)
	s.has(s.fails("  acme.size: its type", "install", s.acme, "--", listen, dial, "-size=string"), "All changes were undone")
	s.has(s.upgrade(listen, dial, "-size=u64"), "only once the new agent runs", "changed acme.size")
	s.has(s.read(s.Path(rulesFile)), "U64")
	s.answers("unix", path, s.pid())
}

// Each start of the service meets its instances in another order.
func TestTheHubKeepsItsInstanceIDsInAnotherDomain(t *testing.T) {
	s := newSite(t)
	hub, shop := pcplab.Build(t, "./cmd/pmdahub"), pcplab.Build(t, "./test/hub/shop")
	instances := func() string {
		service := s.Background(t, shop)
		defer func() { pcplab.Check(t, service.Stop()) }()
		return strings.Join(slices.Sorted(strings.Lines(s.Await(t, "soup", "pminfo", "-f", "hub.shop.orders"))), "")
	}
	s.ok("install", hub)
	want := instances()
	for _, domain := range []string{"471", "472"} {
		s.ok("install", hub, "--domain", domain, "--replace")
		if got := instances(); got != want {
			t.Errorf("in the domain %s the instances are\n%swant\n%s", domain, got, want)
		}
	}
}

// apt unpacks all packages before it runs their scripts, and PCP's own may restart pmcd first.
func TestAPackagedAgentThatPMCDHasStartedAlreadyIsCompared(t *testing.T) {
	s := newSite(t)
	s.WriteFile(t, "usr/libexec/acme/pmdactl-hook", "")
	program := s.WriteProgram(t, "usr/libexec/acme/pmdaacme", s.read(s.acme))
	s.ok("install", program, "--", "-config="+s.WriteFile(t, "acme.conf", "-size=u32"))
	unpack := func(version string) {
		s.WriteFile(t, "acme.conf", version)
		pcplab.Check(t, errors.Join(s.Stop(), s.Restart()))
		s.Await(t, "value", "pminfo", "-f", "acme.size")
	}
	unpack("-size=u64")
	s.has(s.ok("install", program), "changed acme.size")
	s.has(s.read(s.Path(rulesFile)), "U32 -> U64")
	unpack("-size=string")
	s.fails("--allow-changes", "install", program)
}
