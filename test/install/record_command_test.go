package install_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var statement = regexp.MustCompile(`log advisory on ([^}]*\})`)

// statements returns what the host's configuration records beside its own group, sorted.
func (s *recordedSite) statements() string {
	var all []string
	for _, match := range statement.FindAllStringSubmatch(s.read(s.config), -1) {
		if !strings.Contains(match[1], "pmcd.numagents") {
			all = append(all, strings.Join(strings.Fields(match[1]), " "))
		}
	}
	slices.Sort(all)
	return strings.Join(all, "; ")
}

// configures checks the configuration, and that PCP's own pmlogconf arrives at the same.
func (s *recordedSite) configures(want string) {
	s.t.Helper()
	ours := s.statements()
	if s.generateConfig(); ours != want || s.statements() != want {
		s.t.Errorf("pmdactl configured %q, and pmlogconf %q; want %q", ours, s.statements(), want)
	}
}

func (s *recordedSite) matches(text, pattern string) []string {
	s.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		s.t.Fatalf("want %s in:\n%s", pattern, text)
	}
	return match
}

func TestRecordCommand(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	s.ok("install", s.depot)
	reloads := strings.Count(s.Log(), "RESTARTED")
	s.has(s.ok("record"), "nothing recorded")
	s.fails("The nearest names are: depot,", "record", "dpot")
	s.fails("The nearest names are: depot.queue,", "record", "depot.queu")
	s.fails("one agent's metrics at a time", "record", "depot", "pmcd.pid")
	s.fails("--allow-large", "record", "depot", "--every", "1ms")
	s.has(s.ok("record", "depot.queue", "--dry-run"), "depot.queue every 1m0s: 1 metric, 1 value a sample, about 0.081 MB a day.")
	s.hasNoGroups()

	s.has(s.ok("record", "depot.queue", "--every", "50ms"), "is recording 1 metric of depot in "+logger.Dir)
	logger.AwaitRecords(t, 2, "depot.queue.depth")
	s.ok("record", "depot")
	s.archives(logger, "jobs.done queue.depth version")
	s.configures("50 msec { depot.queue }; default { depot.jobs }; once { depot.version }")
	s.matches(s.ok("record"), `depot +depot +1m0s +2 +1 +0.081 +yes\ndepot.queue +depot +50ms +1 +1 +97 +yes`)

	s.has(s.ok("record", "--stop", "pmcd.numagents"), "pmcd.numagents is still recorded")
	s.fails("The nearest names are: depot.jobs,", "record", "--stop", "depot.job")
	s.ok("record", "--stop", "depot.jobs")
	s.archives(logger, "queue.depth version")
	if strings.Count(s.Log(), "RESTARTED") != reloads {
		t.Error("pmcd was reloaded")
	}

	// Neither an upgrade nor a package's default undoes what the operator has set.
	s.ok("install", s.depot, "--default-record=5s", "--", "-extra", "1")
	s.configures("50 msec { depot.queue }; default { depot.extra0 }; once { depot.version }")
	s.has(s.ok("record", "--stop", "depot"), "no longer recorded")
	s.ok("install", s.depot, "--default-record=0s")
	s.configures("")
	s.archives(logger, "")
	logger.Finish(t)
	s.Merge(t, logger.Archives()...)
}

// Going back to a package that recorded more must record that again.
func TestAPackagesDefaultIsReplacedWhole(t *testing.T) {
	s := newRecordedSite(t)
	s.ok("install", s.depot, "--default-record=0s depot.queue=10s depot.jobs")
	s.configures("10 sec { depot.queue }; default { depot.jobs }")
	pcplab.Check(t, s.Stop())
	s.ok("install", s.depot, "--default-record=0s", "--offline")
	pcplab.Check(t, s.Restart())
	s.configures("default { depot.jobs depot.queue }; once { depot.version }")
}

func TestRecordAnAgentThatPCPInstalled(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	config := tree.Stock(t, "sample").Config()
	config.Self = true
	s := &recordedSite{site: startSite(t, tree, config), config: tree.Path("var/config/pmlogger/config.default")}
	logger := s.StartPrimaryLogger(t)
	out := s.ok("record", "sample.many", "sample.bin", "sample.string", "sample.double", "--every", "100ms", "--allow-large")
	estimate := 0.0
	for _, match := range regexp.MustCompile(`about ([\d.]+) MB`).FindAllStringSubmatch(out, -1) {
		megabytes, _ := strconv.ParseFloat(match[1], 64)
		estimate += megabytes
	}
	s.Output(t, s.pmdactl, "restart", "sample")
	logger.AwaitRecords(t, 20, "sample.many.int")
	archive := logger.Finish(t)
	data, err := os.Stat(archive + ".0")
	pcplab.Check(t, err)
	samples := strings.Count(logger.Dump("sample.many.int"), "(sample.many.int)")
	taken := float64(data.Size()) / float64(samples) * 10 * 86400 / 1e6
	if t.Logf("estimated %.0f MB a day, and took %.0f", estimate, taken); estimate < 0.75*taken || estimate > 1.25*taken {
		t.Error(out)
	}
}

// No name is known that pmlogger cannot read, so its check is made to refuse one.
func TestRecordUndoesWhatPmloggerCannotRead(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	s.WriteScript(t, "bin/pmlogger", `if grep -q depot.jobs "$5"; then echo syntax error >&2; exit 1; fi; exec `+pcplab.NeedTool(t, "pmlogger")+` "$@"`)
	pcplab.Check(t, os.Symlink(pcplab.NeedTool(t, "pminfo"), s.Path("bin/pminfo")))
	s.Setenv("PCP_BIN_DIR", s.Path("bin"))
	s.has(s.ok("install", s.depot, "--record-optional"), "Warning: depot is not being recorded", "syntax error", "was undone")
	s.has(s.fails("pmlogger would not start with this change", "record", "depot"), "was undone")
	s.configures("")
	s.hasArchives(logger, 1)

	s.WriteFile(t, "var/config/pmlogger/config.default", s.read(s.config)+"nonsense\n")
	out, _ := s.Run(s.pmdactl, "record", "depot.queue")
	s.has(out, "would not start on "+s.config, "log advisory on default { depot.queue }")
	logger.AwaitRecords(t, 2, "pmcd.numagents")
}

// A host may have told PCP never to run pmlogconf again, and pcp-zeroconf's own run of it may leave the file to root.
func TestRecordWithoutPmlogconf(t *testing.T) {
	s := newRecordedSite(t)
	pcplab.Check(t, os.Chown(s.config, os.Getuid(), -1))
	s.WriteFile(t, "etc/default/pmlogger", "PMLOGGER_CHECK_SKIP_LOGCONF=yes\nPMLOGGER_INTERVAL=10\n")
	s.WriteFile(t, "var/config/pmlogconf/later", "#pmlogconf-setup 2.0\nident\tlater\nforce\tinclude\n\tpmcd.numclients\n")
	s.ok("install", s.depot)
	s.has(s.ok("record", "depot.jobs"), "depot.jobs every 10s", "pmlogger is not running")
	if got := s.statements(); got != "default { depot.jobs }" {
		t.Errorf("the configuration has %s", got)
	}
	s.startPrimary().Await(t, "value 22")
}

// On a first boot, a deferred install runs beside pmlogger_check, which may have read the groups already.
func TestRecordWhilePmloggerIsStarting(t *testing.T) {
	s := newRecordedSite(t)
	lock := s.WriteFile(t, "log/pmlogger/host/lock", "")
	install := s.Background(t, s.pmdactl, "install", s.depot, "--default-record=0s")
	install.Await(t, "Waiting for PCP to start pmlogger")
	logger := s.startPrimary()
	pcplab.Check(t, errors.Join(os.Remove(lock), install.Wait()))
	s.archives(logger, "jobs.done queue.depth version")
}

// Debian's pcp-zeroconf brings groups and an interval, and its script has PCP install the Python scraper unless pmcd has one.
func TestRecordBesideZeroconf(t *testing.T) {
	for _, first := range []string{"zeroconf", "ours"} {
		t.Run(first+" first", func(t *testing.T) {
			s, zeroconf := newRecordedSite(t), pcplab.NeedPrograms(t, "zeroconf").Dir
			marker := s.Path("var/pmdas/openmetrics/.NeedInstall")
			pcplab.Check(t, os.MkdirAll(filepath.Dir(marker), 0o755))
			installZeroconf := func() {
				s.Setenv("PCP_SHARE_DIR", zeroconf+"/usr/share/pcp")
				s.shell(s.Dir, `cp -RL `+zeroconf+`/var/lib/pcp/config/pmlogconf/zeroconf var/config/pmlogconf
					sed -e 's, /etc/, etc/,; s,/var/lib/pcp/,var/,; /^pmieconf/d' `+zeroconf+`/DEBIAN/pcp-zeroconf/postinst | sh -e`)
			}
			if first == "zeroconf" {
				installZeroconf()
				s.read(marker)
			}
			s.ok("install", pcplab.Build(t, "./cmd/pmdaopenmetrics"), "--replace")
			s.ok("install", s.depot, "--record")
			if first == "ours" {
				installZeroconf()
			}
			if _, err := os.Stat(marker); err == nil {
				t.Error("PCP would put its scraper in the place of ours")
			}
			s.generateConfig()
			s.has(s.read(s.config), "#+ zeroconf/pidstat:")
			s.startPrimary().Await(t, "value 22")
			s.matches(s.ok("record"), `depot +depot +10s .* yes`)
		})
	}
}

const receiverConfig = `[pmproxy]
pcp.enabled = false
secure.enabled = false
[keys]
enabled = false
servers = 127.0.0.1:%d
[discover]
enabled = false
[pmlogger]
enabled = true
`

func TestRecordWithAPmloggerThatPushes(t *testing.T) {
	if pcplab.Need(t).Get("PCP_VERSION") < "7" {
		t.Skip("pmlogger can push from PCP 7 on")
	}
	s := newRecordedSite(t)
	port := strconv.Itoa(pcplab.Port(t))
	pcplab.Check(t, os.Chown(s.Path("log/pmproxy"), s.UID(), -1))
	s.Background(t, "pmproxy", "-f", "-A", "-U", s.Get("PCP_USER"), "-c", s.WriteFile(t, "etc/pcp/pmproxy/pmproxy.conf", fmt.Sprintf(receiverConfig, pcplab.Port(t))),
		"-i", "127.0.0.1", "-p", port, "-s", s.Path("run/pmproxy.socket"), "-l", s.Path("log/pmcd/pmproxy.log"), "-x", s.Path("log/pmcd/pmproxy.fatal"))
	s.Await(t, "127.0.0.1", "grep", " "+port+" inet", s.Path("log/pmcd/pmproxy.log"))
	url := "http://127.0.0.1:" + port
	logger, err := s.Launch(s.AsPCPUser(s.Command(t.Context(), "pmlogger", "-P", "-c", s.config, "-l", s.Path("log/pmproxy/pmlogger.log"), url)))
	pcplab.Check(t, err)
	s.Await(t, url, "cat", s.Path("var/tmp/pmlogger/primary"))
	received := func(want string) {
		t.Helper()
		pcplab.Eventually(t, func() error {
			archives, _ := filepath.Glob(s.Path("log/pmproxy/*/*.meta"))
			for _, archive := range archives {
				if out, _ := s.Run("pmdumplog", "-m", archive); strings.Contains(out, want) {
					return nil
				}
			}
			return fmt.Errorf("none of %v has %q; pmlogger runs: %v", archives, want, logger.Running())
		})
	}

	s.upgrade("-size=u32")
	s.has(s.ok("record", "acme.size", "--every", "100ms"), "is recording 1 metric of acme in "+url)
	received(narrow)
	s.matches(s.ok("record"), `acme.size .* yes`)
	s.has(s.upgrade("-size=u64"), "Moved pmlogger")
	received(wide)
}

func TestRecordAServiceOfTheHub(t *testing.T) {
	s := newRecordedSite(t)
	logger := s.startPrimary()
	s.ok("install", pcplab.Build(t, "./cmd/pmdahub"))
	s.has(s.ok("record", "hub.shop", "--every", "100ms"), "hub.shop has no metrics yet", "whichever local user", "--bind shop=USER")
	s.fails("cannot be left out", "record", "--stop", "hub.shop.pid")
	s.Background(t, pcplab.Build(t, "./test/hub/shop"))
	logger.Await(t, "(hub.shop.size): value 7")
	s.has(s.ok("record", "hub"), "--bind shop=USER")
	archive := logger.Archive()
	s.has(s.ok("restart", "hub"), "Restarted hub")
	logger.AwaitRecords(t, 2, "hub.shop.size")
	if logger.Archive() != archive {
		t.Error("the trial run did not show the service, so the logger was moved")
	}
	s.configures("100 msec { hub.shop }; default { hub.control }")
	s.ok("record", "--stop", "hub.shop")
	s.configures("default { hub.control }")
}

func TestAPackageRefusesToRecordAMistypedName(t *testing.T) {
	pcplab.SkipSecondRun(t)
	s := newSite(t)
	manifest := s.WriteFile(t, "pmda.yaml", "version: 1.0.0\nrecord:\n  metrics:\n    - acme.pids: 10s\n")
	s.fails("The nearest names are: acme.pid,", "package", s.acme, "--format=deb", "--manifest", manifest, "--output", t.TempDir())
}

func TestAPackageThatStopsRecordingEndsItsOwnDefault(t *testing.T) {
	s := newRecordedSite(t)
	s.ok("install", s.depot, "--default-record=0s depot=off")
	s.hasNoGroups()
	s.ok("install", s.depot, "--default-record=0s")
	s.ok("install", s.depot, "--default-record=0s depot=off")
	s.configures("")
	s.ok("install", s.depot, "--default-record=0s depot.jobs")
	s.configures("default { depot.jobs }")
}

func TestAnUpgradeThatLeavesNothingToRecordSaysSo(t *testing.T) {
	s := newRecordedSite(t)
	s.ok("install", s.depot, "--root", "depot,spare", "--record-metrics", "spare.*")
	s.has(s.ok("install", s.depot, "--root", "depot"), "no longer recorded")
	s.configures("")
}
