package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// CopyIDs copies the host's saved state of a domain into the sandbox, as that of another.
func (s *Sandbox) CopyIDs(from, to int) error {
	dir := filepath.Join(s.Conf.Get("PCP_VAR_DIR"), "config", "pmda")
	entries, _ := os.ReadDir(dir) // A host that has none has no ids.
	for _, e := range entries {
		if rest, ok := strings.CutPrefix(e.Name(), strconv.Itoa(from)+"."); ok && e.Type().IsRegular() {
			err := copyWithOwner(filepath.Join(dir, e.Name()), filepath.Join(s.StateDir(), strconv.Itoa(to)+"."+rest))
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("copying the agent's ids: %w", err)
			}
		}
	}
	return nil
}

// copyWithOwner follows no link and keeps the owner and mode, so that PCP's
// user, who can write in the folder, gets to read nothing new through root.
func copyWithOwner(from, to string) error {
	src, err := os.OpenFile(from, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer src.Close()
	info, err := src.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		err = errors.Join(err, dst.Chown(int(owner.Uid), int(owner.Gid)))
	}
	return errors.Join(err, dst.Chmod(info.Mode().Perm()), dst.Close())
}
