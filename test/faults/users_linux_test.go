package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// eachUnprivilegedSocket is eachSocket under a pmcd that gives up root. Such a
// pmcd dials as root when it starts, and as PCP's user from then on.
func eachUnprivilegedSocket(t *testing.T, test func(*testing.T, *pcplab.Tree, address)) {
	t.Helper()
	eachSocketIn(t, pcplab.NewUnprivilegedTree, test)
}

// dialAsPCPUser starts a pmcd, and adds the agent only once it has given up root.
func dialAsPCPUser(t *testing.T, tree *pcplab.Tree, a address) *pcplab.PMCD {
	t.Helper()
	daemon := tree.Start(t, pcplab.Config{Self: true})
	config := a.config()
	config.Self = true
	tree.Configure(t, config)
	pcplab.Check(t, daemon.Reload())
	return daemon
}

func wantOwner(t *testing.T, uid int, paths ...string) {
	t.Helper()
	for _, path := range paths {
		var file unix.Stat_t
		if err := unix.Stat(path, &file); err != nil || int(file.Uid) != uid {
			t.Errorf("%s has owner %d, %v; want %d", path, file.Uid, err, uid)
		}
	}
}

func TestAnotherUserIsRefused(t *testing.T) {
	t.Parallel()
	eachUnprivilegedSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		log := a.embed(t, tree, newRegistry(t)) // This process does not read the tree's pcp.conf.
		if a.io == pmda.Unix {
			pcplab.Check(t, os.Chmod(a.addr, 0o666)) // or the mode alone would stop it
		}
		dialAsPCPUser(t, tree, a)
		awaitText(t, log.String, fmt.Sprintf("user id %d is not allowed", tree.UID()))
		if out, _ := tree.Run("pminfo", "-f", "faulty.pid"); strings.Contains(out, "value") {
			t.Errorf("it was served:\n%s", out)
		}
	})
}

func TestAListedUserIsServed(t *testing.T) {
	t.Parallel()
	eachUnprivilegedSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		a.embed(t, tree, newRegistry(t), pcplab.UnprivilegedUser)
		dialAsPCPUser(t, tree, a).Record(t, "faulty.pid").Await(t, fmt.Sprintf("value %d\n", os.Getpid()))
	})
}

// A unix socket's directory is root's here, so pmcd cannot unlink the new socket.
func TestRestartedServiceNeedsNoReloadWherePMCDCannotWrite(t *testing.T) {
	t.Parallel()
	eachUnprivilegedSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		agent := a.launch(t, tree)
		daemon := tree.Start(t, a.config())
		number(t, daemon, "faulty.pid")

		pcplab.Check(t, agent.Stop())
		agent = a.launch(t, tree)
		if pid := number(t, daemon, "faulty.pid"); pid != agent.PID() {
			t.Errorf("process id %d; want %d", pid, agent.PID())
		}
	})
}

// pmcd starts the agent as root, and restarts it as PCP's user, who must be able
// to use every file that the first run left.
func TestStateOutlivesARestartByAnUnprivilegedPMCD(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewUnprivilegedTree(t)
	config := onPipe(t)
	config.Self = true
	daemon := tree.Start(t, config)
	first := number(t, daemon, "faulty.late.pid")
	logger := daemon.Record(t, "faulty.late")
	logger.Await(t, fmt.Sprintf(`"steady"] value %d`, first))
	pcplab.Eventually(t, func() error { return catalogued(tree, "faulty.late.pid") })

	pcplab.Check(t, syscall.Kill(first, syscall.SIGKILL))
	pcplab.Eventually(t, func() error { return lacks(daemon.Log(), `Cleanup "faulty"`) })
	logger.Await(t, fmt.Sprintf(`"steady"] value %d`, number(t, daemon, "faulty.late.pid")))
	logger.Finish(t)

	files, err := filepath.Glob(fmt.Sprintf("%s/%d.*", tree.StateDir(), domain))
	if err != nil || len(files) < 2 {
		t.Errorf("state files: %v, %v", files, err)
	}
	wantOwner(t, tree.UID(), append(files, tree.LogDir()+"/faulty.log", tree.LogDir()+"/faulty.log.prev")...)
	if log := agentLog(tree, "faulty")(); strings.Contains(log, "WARN") {
		t.Errorf("the second run logged:\n%s", log)
	}
}
