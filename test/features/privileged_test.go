package features

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestPrivilegedStep(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewUnprivilegedTree(t)
	secret := tree.Path("etc/secret")
	must(t, syscall.Mkfifo(secret, 0o600)) // Reading it blocks until the test writes.
	pmcd := startProgram(t, tree, "vault", 494, pcplab.Build(t, "./test/features/vault"), "-secret", secret)

	logger := pmcd.Record(t, "vault.uid")
	logger.AwaitCount(t, 10, "Try again", "vault.uid") // This outlasts the delay before a save.
	if files, _ := filepath.Glob(tree.StateDir() + "/494.*"); len(files) > 0 {
		t.Errorf("root has written %q", files)
	}

	must(t, os.WriteFile(secret, []byte("sesame"), 0))
	logger.Await(t, fmt.Sprint("value ", tree.UID()), "vault.uid")
	tree.Await(t, `value "sesame"`, "pminfo", "-f", "vault.secret")
	tree.Await(t, fmt.Sprint("value ", tree.UID()), "pminfo", "-f", "vault.setup_uid")
	var catalog syscall.Stat_t
	pcplab.Eventually(t, func() error { return syscall.Stat(tree.StateDir()+"/494.catalog", &catalog) })
	if int(catalog.Uid) != tree.UID() {
		t.Errorf("the catalogue belongs to user %d", catalog.Uid)
	}
	logger.Finish(t)
	wantNoDrop(t, pmcd, "vault")
}

func TestFailedPrivilegedStepEndsTheAgent(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	agent := tree.Background(t, pcplab.Build(t, "./test/features/vault"), "-u", tree.Path("run/vault.socket"), "-l", "-", "-secret", tree.Path("absent"))
	agent.Await(t, "absent: no such file")
	if exit, ok := errors.AsType[*exec.ExitError](agent.Wait()); !ok || exit.ExitCode() != 1 {
		t.Errorf("exit: %v", exit)
	}
}
