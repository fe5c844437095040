package pcplab_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestStockAgentsServeValuesAndHelp(t *testing.T) {
	t.Parallel()
	for name, metric := range map[string]string{"simple": "simple.now", "trivial": "trivial.time", "sample": "sample.long.ten"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			pmcd := tree.Start(t, tree.Stock(t, name).Config())
			out := pmcd.Output(t, "pminfo", "-ft", metric)
			if !strings.Contains(out, " value ") || !strings.Contains(out, metric+" [") {
				t.Errorf("no value or no help:\n%s", out)
			}
		})
	}
}

func TestDropReloadAndRestart(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	simple, trivial := tree.Stock(t, "simple"), tree.Stock(t, "trivial")
	pmcd := tree.Start(t, trivial.Config())

	pmcd.Configure(t, simple.Config())
	pcplab.Check(t, pmcd.Reload())
	if out := pmcd.Output(t, "pmprobe", "-h", pmcd.Addr(), "-v", "simple.numfetch"); out != "simple.numfetch 1 1\n" {
		t.Errorf("after a reload: %q", out)
	}
	pcplab.Check(t, pmcd.Restart())
	if out := pmcd.Output(t, "pmprobe", "-h", pmcd.Host(), "-v", "simple.numfetch"); out != "simple.numfetch 1 1\n" {
		t.Errorf("after a restart: %q", out)
	}
	if n := pmcd.Drops("simple"); n != 0 {
		t.Errorf("%d drops of a healthy agent", n)
	}
	pmcd.Configure(t, trivial.Config())
	pcplab.Check(t, pmcd.Reload())
	if n := pmcd.Drops("simple"); n != 1 {
		t.Errorf("%d drops of a removed agent, want 1", n)
	}
}

func TestSelfAndIPv6(t *testing.T) {
	t.Parallel()
	pmcd := pcplab.Start(t, pcplab.Config{Self: true, IPv6: true})
	pmcd.Await(t, pmcd.PCP.Get("PCP_VERSION"), "pminfo", "-f", "pmcd.version")
	pcplab.Check(t, pmcd.Restart())
	pmcd.Await(t, "value 1", "pminfo", "-f", "pmcd.numagents")
}

func TestBadConfigurationIsExplained(t *testing.T) {
	t.Parallel()
	pmcd := pcplab.Start(t, pcplab.Config{Self: true})
	pmcd.Configure(t, pcplab.Config{Agents: []string{"odd 7 carrier pigeon"}})
	if err := pmcd.Restart(); err == nil || !strings.Contains(err.Error(), "line 1") {
		t.Errorf("got %v, want pmcd's complaint", err)
	}
}

func TestPythonBindingsLoad(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	python, err := tree.PCP.Python()
	pcplab.Check(t, err)
	out := tree.Output(t, python, "-c", "from pcp.pmapi import pmContext as c; print(c.pmGetConfig('PCP_RUN_DIR'))")
	if want := tree.Get("PCP_RUN_DIR") + "\n"; out != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	sleeper := tree.Background(t, "sleep", "1000")
	pcplab.Check(t, tree.Close())
	if err := syscall.Kill(sleeper.PID(), 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the process lives on: %v", err)
	}
	if _, err := os.Stat(tree.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the folder lives on: %v", err)
	}
}

func TestLoggerRecordsAndMovesToANewArchive(t *testing.T) {
	t.Parallel()
	for name, newTree := range map[string]func(testing.TB) *pcplab.Tree{"own user": pcplab.NewTree, "unprivileged": pcplab.NewUnprivilegedTree} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := newTree(t)
			config := tree.Stock(t, "sample").Config()
			config.Self = true
			pmcd := tree.Start(t, config)
			logger := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"sample.long.hundred"}, Options: []string{"-P"}})
			logger.Await(t, "value 100")
			for _, pid := range []int{pmcd.PID(), logger.PID()} {
				status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
				if err != nil || !strings.Contains(string(status), fmt.Sprintf("Uid:\t%d\t%[1]d\t", tree.UID())) {
					t.Errorf("process %d is not user %d: %v\n%s", pid, tree.UID(), err, status)
				}
			}

			first := logger.Archive()
			pcplab.Check(t, logger.Signal(syscall.SIGUSR2))
			logger.Eventually(t, func() error {
				if logger.Archive() == first {
					return errors.New("no new archive")
				}
				return nil
			})
			logger.AwaitRecords(t, 2, "sample.long.hundred")
			merged := tree.Merge(t, first, logger.Finish(t))
			if out := tree.Replay(t, merged, "sample.long.hundred"); strings.Count(out, " 100\n") < 3 {
				t.Errorf("replay:\n%s", out)
			}
			pcplab.Check(t, pmcd.Restart())
			pmcd.Await(t, "value 100", "pminfo", "-f", "sample.long.hundred")
		})
	}
}
