package pmlogger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/host/pcpconf"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The tests run one at a time, as PCP's programs get their settings from our environment.
func start(t *testing.T) *pcplab.PMCD {
	t.Helper()
	newTree := pcplab.NewTree
	if os.Geteuid() == 0 {
		newTree = pcplab.NewUnprivilegedTree
	}
	tree := newTree(t)
	config := tree.Stock(t, "sample").Config()
	config.Self = true
	enter(t, tree)
	return tree.Start(t, config)
}

func find(t *testing.T, pmcd *pcplab.PMCD, want ...*pcplab.Logger) []*Logger {
	t.Helper()
	loggers, err := Find(pmcd.Get)
	pcplab.Check(t, err)
	if !slices.EqualFunc(loggers, want, func(l *Logger, w *pcplab.Logger) bool { return l.PID == w.PID() && l.Archive == w.Archive() }) {
		t.Fatalf("found %v; want %d loggers", loggers, len(want))
	}
	return loggers
}

func deadline(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), pcplab.Timeout)
	t.Cleanup(cancel)
	return ctx
}

const metric = "sample.long.ten"

func TestHoldReleaseAndMove(t *testing.T) {
	pmcd := start(t)
	fixed := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{metric}, Archive: "fixed"})
	primary := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{metric}, Interval: "5 msec", Options: []string{"-P"}})
	primary.Await(t, "value 10")
	loggers := find(t, pmcd, primary, fixed)
	if l := loggers[0]; !l.Primary || l.UID() != pmcd.UID() || l.Config != primary.Dir+"/config" {
		t.Errorf("the primary logger is %+v", l)
	}
	metrics, err := loggers[0].Recorded(deadline(t))
	if err != nil || !slices.Contains(metrics, metric) {
		t.Errorf("it records %v, %v", metrics, err)
	}
	if id, err := loggers[0].output(deadline(t), "id", "-u"); id != fmt.Sprintln(pmcd.UID()) {
		t.Errorf("programs run as user %q, %v", id, err)
	}

	pcplab.Check(t, errors.Join(loggers[0].Hold(deadline(t)), loggers[1].Pause(deadline(t))))
	if !readStatus(primary.PID()).Stopped || !readStatus(fixed.PID()).Stopped {
		t.Error("a logger is not stopped")
	}
	pcplab.Check(t, errors.Join(loggers[0].Release(deadline(t)), loggers[1].Release(deadline(t))))
	awaitArchives(t, primary, 2)

	pcplab.Check(t, errors.Join(loggers[0].Hold(deadline(t)), loggers[1].Hold(deadline(t))))
	pcplab.Check(t, loggers[0].Release(deadline(t)))
	want := fmt.Sprintf("cannot move pmlogger %d to a new archive: its archive has a fixed name", fixed.PID())
	if err := loggers[1].Release(deadline(t)); err == nil || err.Error() != want {
		t.Errorf("Release: %v; want %s", err, want)
	}
	primary.AwaitRecords(t, 2, metric)
	fixed.AwaitRecords(t, 2, metric)
	if archives := primary.Archives(); len(archives) != 3 || loggers[0].Archive != archives[2] {
		t.Errorf("it is in %s, of %v", loggers[0].Archive, archives)
	}
}

// A pmlogger exits if it sees a metric's id change, or loses pmcd while it starts, and this one always has a record due.
func TestABusyLoggerOutlivesChanges(t *testing.T) {
	pmcd := start(t)
	simple := pcplab.Build(t, "./examples/simple")
	serveAs := func(domain int) {
		pmcd.Configure(t, pcplab.Config{
			Agents: []string{pcplab.Pipe("simple", domain, simple)}, Roots: []string{pcplab.Dynamic("simple", domain)}, Self: true,
		})
		pcplab.Check(t, pmcd.Reload())
		pmcd.Await(t, "value", "pminfo", "-f", "simple.numfetch")
	}
	serveAs(400)
	logger := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"simple"}, Interval: "2 msec"})
	for domain := 401; domain < 406; domain++ {
		held := find(t, pmcd, logger)[0]
		pcplab.Check(t, held.Hold(deadline(t)))
		pcplab.Check(t, pmcd.Restart())
		serveAs(domain)
		pcplab.Check(t, held.Release(deadline(t)))
		logger.Await(t, fmt.Sprintf("%d.0.0 (simple.numfetch): value", domain), "simple.numfetch")
	}
}

// While its pmcd is stopped, the logger waits for a reply, which a signal must not interrupt.
func TestALoggerIsStoppedOnlyWhileIdle(t *testing.T) {
	pmcd := start(t)
	logger := pmcd.Record(t, metric)
	l := find(t, pmcd, logger)[0]
	pcplab.Check(t, syscall.Kill(pmcd.PID(), syscall.SIGSTOP))
	pcplab.Check(t, l.await(deadline(t), status.isBusy))
	time.AfterFunc(200*time.Millisecond, func() { _ = syscall.Kill(pmcd.PID(), syscall.SIGCONT) })
	pcplab.Check(t, l.Pause(deadline(t)))
	if s := readStatus(l.PID); !s.isStopped() || s.isBusy() {
		t.Errorf("the logger is %+v", s)
	}
	pcplab.Check(t, l.Release(deadline(t)))
}

func TestNoLoggerIsLeftStoppedByAKill(t *testing.T) {
	const child = "PMLOGGER_TEST_HOLD"
	if os.Getenv(child) != "" {
		conf, _ := pcpconf.Load()
		loggers, _ := Find(conf.Get)
		fmt.Println("holding", len(loggers), errors.Join(loggers[0].Hold(deadline(t)), loggers[1].Hold(deadline(t))))
		<-deadline(t).Done()
		return
	}
	pmcd := start(t)
	movable := pmcd.Record(t, metric)
	fixed := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{metric}, Archive: "fixed"})
	pmcd.Setenv(child, "1")
	self, err := os.Executable()
	pcplab.Check(t, err)
	holder := pmcd.Background(t, self, "-test.run=^"+t.Name()+"$")
	holder.Await(t, "holding 2 <nil>")
	pcplab.Check(t, syscall.Kill(-holder.PID(), syscall.SIGKILL)) // its whole group

	fixed.AwaitRecords(t, 2, metric)
	awaitArchives(t, movable, 2)
}

func awaitArchives(t *testing.T, logger *pcplab.Logger, count int) {
	t.Helper()
	logger.Eventually(t, func() error {
		if archives := logger.Archives(); len(archives) != count {
			return fmt.Errorf("archives: %v; want %d", archives, count)
		}
		return nil
	})
	logger.AwaitRecords(t, 2, metric)
}

func TestControlFilesAreNotTrusted(t *testing.T) {
	pmcd := start(t)
	logger := pmcd.Record(t, metric)
	control := func(pid int) string { return "var/tmp/pmlogger/" + strconv.Itoa(pid) }
	text := "4330\nhost\n" + logger.Archive() + "\n"

	ended := pmcd.Background(t, "true")
	pcplab.Check(t, ended.Wait())
	for _, pid := range []int{pmcd.PID(), ended.PID(), -1, 0} {
		pcplab.Check(t, os.Chown(pmcd.WriteFile(t, control(pid), text), pmcd.UID(), -1))
	}
	pcplab.Check(t, syscall.Mkfifo(pmcd.Path(control(os.Getpid())), 0o644))
	found := find(t, pmcd, logger)

	own := pmcd.Path(control(logger.PID()))
	if os.Geteuid() == 0 {
		pcplab.Check(t, os.Chown(own, 0, -1))
		find(t, pmcd)
		pcplab.Check(t, os.Chown(own, pmcd.UID(), -1))
	}
	pcplab.Check(t, errors.Join(os.Rename(own, own+".moved"), os.Symlink(own+".moved", own)))
	find(t, pmcd)

	logger.Finish(t)
	if err := found[0].Move(deadline(t)); !errors.Is(err, ErrExited) {
		t.Errorf("moving a logger that has exited: %v", err)
	}
}

func TestParseInterval(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 0, "10": 10 * time.Second, "1 min 30sec": 90 * time.Second, "50 msec": 50 * time.Millisecond, "0.5Hours": 30 * time.Minute, "1d": 24 * time.Hour,
	} {
		if got := parseInterval(text); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestParseOptions(t *testing.T) {
	for line, want := range map[string]options{
		"-N -P -r -T24h10m -c config.default -v 100Mb -m pmlogger_check %Y%m%d.%H.%M": {config: "config.default", archive: "%Y%m%d.%H.%M", primary: true},
		"-d -P -rcx.conf -h db1 -mreexec -L out":                                      {config: "x.conf", host: "db1", archive: "out"},
		"--config=a --push-user u -o out":                                             {config: "a", archive: "out", noPMCD: true},
		"-c":                                                                          {},
	} {
		if got := parseOptions(strings.Fields("pmlogger " + line)); got != want {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
	if (options{host: "db1"}).recordsThisHost("db1.invalid") || !(options{host: "localhost"}).recordsThisHost("renamed") {
		t.Error("a remote logger passes for a local one, or the other way round")
	}
}

// enter gives this process the tree's environment for the rest of the test, for
// code under test that starts PCP's programs itself. The test cannot be parallel.
func enter(t *testing.T, tree *pcplab.Tree) {
	t.Helper()
	for _, entry := range tree.Env() {
		if name, value, _ := strings.Cut(entry, "="); os.Getenv(name) != value {
			t.Setenv(name, value)
		}
	}
}
