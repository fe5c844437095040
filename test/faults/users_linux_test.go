package faults

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// startPMCDAs runs the tree's pmcd as an ordinary user, as an installed one
// runs; in the foreground it would stay root. It keeps the right to read any
// file, since PCP may have been unpacked in root's home.
func startPMCDAs(t *testing.T, user account.Account, tree *pcplab.Tree, config pcplab.Config) {
	t.Helper()
	pcplab.Check(t, errors.Join(tree.Configure(config),
		os.Chown(tree.Path("run"), user.UID, user.GID), os.Chown(tree.LogDir(), user.UID, user.GID)))
	cmd := tree.Command(t.Context(), "pmcd", "-f", "-A", "-q", "30", "-i", "127.0.0.1",
		"-s", tree.Path("run/pmcd.socket"), "-l", tree.LogDir()+"/pmcd.log", "-x", tree.LogDir()+"/pmcd.fatal")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential:  &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)},
		AmbientCaps: []uintptr{unix.CAP_DAC_READ_SEARCH},
	}
	_, err := tree.Launch(cmd)
	if errors.Is(err, os.ErrPermission) {
		t.Skipf("root is restricted here: %v", err)
	}
	pcplab.Check(t, err)
	tree.Output(t, "pmcd_wait", "-t", fmt.Sprint(pcplab.Patience.Seconds()))
}

func TestAnotherUserIsRefused(t *testing.T) {
	t.Parallel()
	nobody := needNobody(t)
	eachSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		log := a.embed(t, tree, newRegistry(t))
		if a.io == pmda.Unix {
			pcplab.Check(t, os.Chmod(a.addr, 0o666)) // or the mode alone would stop it
		}
		startPMCDAs(t, nobody, tree, a.config())
		awaitText(t, log.String, fmt.Sprintf("user id %d is not allowed", nobody.UID))
		if out, _ := tree.Run("pminfo", "-f", "faulty.pid"); strings.Contains(out, "value") {
			t.Errorf("it was served:\n%s", out)
		}
	})
}

func TestAListedUserIsServed(t *testing.T) {
	t.Parallel()
	nobody := needNobody(t)
	eachSocket(t, func(t *testing.T, tree *pcplab.Tree, a address) {
		t.Helper()
		a.embed(t, tree, newRegistry(t), "nobody")
		startPMCDAs(t, nobody, tree, a.config())
		number(t, tree, "faulty.pid")
	})
}

// The socket's directory is root's, so pmcd cannot unlink the new socket.
func TestRestartedServiceNeedsNoReloadWherePMCDCannotWrite(t *testing.T) {
	t.Parallel()
	nobody := needNobody(t)
	tree := pcplab.NewTree(t)
	tree.Setenv("PCP_USER", "nobody")
	a := newAddress(t, tree, pmda.Unix)
	agent := a.launch(t, tree)
	startPMCDAs(t, nobody, tree, a.config())
	number(t, tree, "faulty.pid")

	pcplab.Check(t, agent.Stop())
	agent = a.launch(t, tree)
	if pid := number(t, tree, "faulty.pid"); pid != agent.PID() {
		t.Errorf("process id %d; want %d", pid, agent.PID())
	}
}
