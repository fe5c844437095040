package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
)

// lockMark tells our lock files from those of PCP's scripts, which are empty.
const lockMark = "held by pmdactl\n"

// lock takes the lock that PCP's Install, Remove and Rebuild take: a file that
// exists while it is held. We also hold a flock on it, which ends with the
// process, so that a later run can take over the lock of one that was killed.
func (s *Site) lock(ctx context.Context, o Options) (unlock func(), err error) {
	path := s.namespacePath + ".lock"
	announce := sync.OnceFunc(func() { o.printf("Waiting for the lock %s", path) })
	var file *os.File
	held := retry.Until(ctx, o.Timeout, func() bool {
		if file, err = tryLock(path); file == nil && err == nil {
			announce()
		}
		return file != nil || err != nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("taking PCP's lock: %w", err)
	case !held:
		return nil, fmt.Errorf("%s is still locked\nIf no Install, Remove, Rebuild or pmdactl is running, delete that file", path)
	}
	return func() {
		if err := errors.Join(os.Remove(path), file.Close()); err != nil {
			o.warnf("releasing PCP's lock: %v", err)
		}
	}, nil
}

// tryLock returns neither a file nor an error while someone else holds the lock.
// The file is filled and locked under another name first, because an empty one
// that a kill left could not be told from that of a running script.
func tryLock(path string) (*os.File, error) {
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".pmdactl")
	file, err := os.OpenFile(draft, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if !flockNamed(file, draft) {
		return nil, file.Close()
	}
	edit.Checkpoint("drafting the lock")
	if _, err = file.WriteString(lockMark); err == nil {
		err = os.Link(draft, path)
	}
	edit.Checkpoint("linked the lock")
	_ = os.Remove(draft) // If it stays, the next run uses it.
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, fs.ErrExist) {
		return takeAbandonedLock(path), nil
	}
	return nil, err
}

func takeAbandonedLock(path string) *os.File {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	if mark, _ := io.ReadAll(io.LimitReader(file, 64)); string(mark) == lockMark && flockNamed(file, path) {
		return file
	}
	_ = file.Close()
	return nil
}

// flockNamed locks file without waiting, and checks that its last holder did not delete it from path.
func flockNamed(file *os.File, path string) bool {
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	opened, err1 := file.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}
