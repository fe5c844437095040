package transport

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// apply sets the mode and owner of the socket that was just bound at path.
// If that leaves some users out, unreachable says so.
func (g grant) apply(path string) (unreachable, err error) {
	if err := unix.Fchmodat(unix.AT_FDCWD, path, socketMode, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, fmt.Errorf("set the socket's mode: %w", err)
	}
	owner := os.Geteuid()
	if g.owner != nil && unix.Lchown(path, g.owner.UID, g.owner.GID) == nil {
		owner = g.owner.UID
	}
	if users := g.others(owner); len(users) > 0 {
		unreachable = fmt.Errorf("user ids %v do not own the socket", users)
	}
	return unreachable, nil
}
