package pcplab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"testing"
)

// UnprivilegedUser is PCP's user in an unprivileged tree. Every Linux has this
// account, and unlike nobody's, its id is not the one that unmapped users get.
const UnprivilegedUser = "daemon"

// userDirs are the folders that PCP's packages give to PCP's user.
var userDirs = []string{
	"run", "log", "log/pmcd", "log/pmlogger", "tmp", "var/tmp", "var/tmp/pmlogger",
	"var/config/pmda", "var/config/pmlogger",
}

// NewUnprivilegedTree is like [NewTree], but divides the tree between root and
// PCP's user as an installed PCP does. Its pmcd starts as root and then becomes
// [UnprivilegedUser], and its pmloggers run as that user. For any user but
// root, the test is skipped.
func NewUnprivilegedTree(t testing.TB) *Tree {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can run PCP as another user")
	}
	entry, err := user.Lookup(UnprivilegedUser)
	if err != nil {
		Check(t, fmt.Errorf("account %w: %w", ErrMissing, err))
	}
	uid, uidErr := strconv.Atoi(entry.Uid)
	gid, gidErr := strconv.Atoi(entry.Gid)
	Check(t, errors.Join(uidErr, gidErr))
	tr := newTree(t, entry)
	tr.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	for _, dir := range userDirs {
		Check(t, errors.Join(os.Chown(tr.Path(dir), uid, gid), os.Chmod(tr.Path(dir), 0o775)))
	}
	if err := tr.AsPCPUser(exec.Command("test", "-x", tr.PCP.Get("PCP_BINADM_DIR")+"/pmcd")).Run(); err != nil {
		Check(t, fmt.Errorf("a PCP that user %s can run %w: %w", entry.Username, ErrMissing, err))
	}
	return tr
}

// UID returns the id of the tree's PCP user.
func (tr *Tree) UID() int {
	if tr.account == nil {
		return os.Getuid()
	}
	return int(tr.account.Uid)
}

// AsPCPUser makes cmd run as the tree's PCP user, and returns it.
func (tr *Tree) AsPCPUser(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: tr.account}
	return cmd
}
