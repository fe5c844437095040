package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/host/transport"
)

// OpenLog points descriptor 2 at the file, so that it also gets crash reports
// and what child processes print. Descriptor 1 follows if it led to the same
// place, which it does unless it is the channel or was redirected on purpose.
// The path "-" leaves both alone.
//
// A regular file at path becomes path.prev. Anything else, such as a device or
// a link, stays and is appended to. A new file goes to owner if we may give it.
func OpenLog(path, owner string) error {
	if path == "-" {
		return nil
	}
	fd, err := openLogFile(path, owner)
	if err != nil {
		return fmt.Errorf("open log %q: %w", path, err)
	}
	defer unix.Close(fd)
	if transport.StdoutIsStderr() {
		err = unix.Dup2(fd, unix.Stdout)
	}
	if err := errors.Join(err, unix.Dup2(fd, unix.Stderr)); err != nil {
		return fmt.Errorf("redirect output to log %q: %w", path, err)
	}
	return nil
}

// openLogFile may run as root in a directory that PCP's user can write to, so
// it gives away only a file that it created and follows no link of that user's.
func openLogFile(path, owner string) (int, error) {
	const appending = unix.O_WRONLY | unix.O_APPEND | unix.O_CLOEXEC | unix.O_NOCTTY
	keepPrevious(path)
	fd, err := unix.Open(path, appending|unix.O_CREAT|unix.O_EXCL, 0o644)
	if err == nil {
		giveAway(fd, owner)
		return fd, nil
	}
	var existing unix.Stat_t
	if unix.Lstat(path, &existing) != nil {
		return -1, err
	}
	mode := appending | unix.O_NOFOLLOW
	if existing.Mode&unix.S_IFMT == unix.S_IFLNK {
		if existing.Uid != 0 && int(existing.Uid) != os.Geteuid() {
			return -1, fmt.Errorf("it is a symbolic link made by user id %d", existing.Uid)
		}
		mode = appending | unix.O_CREAT
	}
	// Without O_NONBLOCK, a FIFO that nobody reads would hang the agent.
	if fd, err = unix.Open(path, mode|unix.O_NONBLOCK, 0o644); err != nil {
		return -1, err
	}
	if err := unix.SetNonblock(fd, false); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// giveAway is best effort, as the agent can write through its descriptor in any case.
func giveAway(fd int, owner string) {
	if os.Geteuid() != 0 {
		return
	}
	if a, err := account.Lookup(owner); err == nil {
		_ = unix.Fchown(fd, a.UID, a.GID)
	}
}

// keepPrevious renames a regular file to path.prev. If it cannot, the log goes on
// in the same file and nothing is lost.
func keepPrevious(path string) {
	if current, err := os.Lstat(path); err != nil || !current.Mode().IsRegular() {
		return
	}
	prev, err := os.Lstat(path + ".prev")
	if errors.Is(err, fs.ErrNotExist) || err == nil && prev.Mode().IsRegular() {
		_ = os.Rename(path, path+".prev")
	}
}
