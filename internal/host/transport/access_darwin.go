package transport

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// apply sets the mode and owner of the socket that was just bound at path.
// If that leaves some users out, unreachable says so.
func (access socketAccess) apply(path string) (unreachable, err error) {
	if err := unix.Fchmodat(unix.AT_FDCWD, path, socketMode, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, fmt.Errorf("set the socket's mode: %w", err)
	}
	owner := os.Geteuid()
	if access.owner != nil && unix.Lchown(path, access.owner.UID, access.owner.GID) == nil {
		owner = access.owner.UID
	}
	if users := access.others(owner); len(users) > 0 {
		unreachable = fmt.Errorf("user ids %v do not own the socket", users)
	}
	return unreachable, nil
}
