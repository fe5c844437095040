package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestSlowStart(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	hold := tree.WriteFile(t, "hold", "")
	daemon := tree.Start(t, onPipe(t, "-hold", hold))
	wantText(t, daemon.Await(t, "64-bit int", "pminfo", "-df", "faulty.pid"), tryAgain)
	newClient(t, daemon).awaitCodes(t, map[string]pcp.Error{"faulty.pid": pcp.ErrAgain, "faulty.goroutines": pcp.ErrAgain})

	pcplab.Check(t, os.Remove(hold))
	if early, late := number(t, daemon, "faulty.pid"), number(t, daemon, "faulty.late.pid"); early != late {
		t.Errorf("process ids %d and %d", early, late)
	}
	wantDrops(t, daemon, 0)
}

func TestPMLoggerOutlivesASlowRestart(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	config := onPipe(t, "-hold", tree.Path("hold"))
	config.Self = true
	daemon := tree.Start(t, config)
	first := number(t, daemon, "faulty.late.pid")

	logger := daemon.Record(t, "faulty.pid", "faulty.late")
	logger.Await(t, fmt.Sprintf(`"steady"] value %d`, first), "faulty.late.pid")
	pcplab.Eventually(t, func() error { return catalogued(tree, "faulty.late.pid") })

	hold := tree.WriteFile(t, "hold", "")
	pcplab.Check(t, syscall.Kill(first, syscall.SIGKILL))
	logger.AwaitCount(t, 3, tryAgain, "faulty.late.pid")

	pcplab.Check(t, os.Remove(hold))
	logger.Await(t, fmt.Sprintf(`"steady"] value %d`, number(t, daemon, "faulty.late.pid")), "faulty.late.pid")
	wantDrops(t, daemon, 1)
}

func catalogued(tree *pcplab.Tree, name string) error {
	text, err := os.ReadFile(fmt.Sprintf("%s/%d.catalog", tree.StateDir(), domain))
	return errors.Join(err, lacks(string(text), name))
}

func TestFailedStart(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"error", "panic"} {
		tree := pcplab.NewTree(t)
		hold := tree.WriteFile(t, "hold", "")
		a := newAddress(t, tree, pmda.Unix)
		agent := a.launch(t, tree, "-hold", hold, "-fail", how)
		tree.Start(t, a.config()).Await(t, tryAgain, "pminfo", "-f", "faulty.pid")
		pcplab.Check(t, os.Remove(hold))
		if exit, ok := errors.AsType[*exec.ExitError](agent.Wait()); !ok || exit.ExitCode() != 1 {
			t.Errorf("%s: exit: %v", how, exit)
		}
		wantText(t, agent.Output(), "start-up", "the backend is gone")
	}
}

// pmcd kills an agent soon after its channel closes, and pmdactl then reads the log.
func TestFailureIsLoggedBeforeTheChannelCloses(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	hold := tree.WriteFile(t, "hold", "")
	daemon := tree.Start(t, onPipe(t, "-hold", hold, "-fail", "error", "-stuck-cleanup", "-l-"))
	daemon.Await(t, tryAgain, "pminfo", "-f", "faulty.pid")
	pcplab.Check(t, os.Remove(hold))

	const dropped = `Cleanup "faulty"`
	awaitText(t, func() string {
		_, _ = daemon.Run("pminfo", "-f", "faulty.pid") // A request makes pmcd notice.
		return daemon.Log()
	}, dropped)
	before, _, _ := strings.Cut(daemon.Log(), dropped)
	wantText(t, before, "the backend is gone")
}

// The example runs with the library's own timeout and pmcd's.
func TestSlowExample(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, flag string) *pcplab.PMCD {
		t.Helper()
		daemon := pcplab.Start(t, pcplab.Config{
			Agents: []string{pcplab.Pipe("slow", 491, pcplab.Build(t, "./examples/slow"), flag)},
			Roots:  []string{pcplab.Dynamic("slow", 491)},
		})
		t.Cleanup(func() {
			if daemon.Drops("slow") != 0 {
				t.Error("pmcd dropped the agent")
			}
		})
		return daemon
	}
	t.Run("start", func(t *testing.T) {
		t.Parallel()
		daemon := start(t, "--start-delay=1h")
		wantText(t, daemon.Await(t, "Semantics: counter", "pminfo", "-df", "slow.quick"), tryAgain)
	})
	t.Run("fetch", func(t *testing.T) {
		t.Parallel()
		daemon := start(t, "--fetch-delay=1h")
		number(t, daemon, "slow.quick")
		newClient(t, daemon).awaitCodes(t, map[string]pcp.Error{"slow.quick": 0, "slow.stuck": pcp.ErrAgain})
		awaitText(t, agentLog(daemon.Tree, "slow"), "slow.stuck")
	})
}
