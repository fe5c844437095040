package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// lockMark tells our lock files from those of PCP's scripts, which are empty.
const lockMark = "held by pmdactl\n"

// lock takes the lock that PCP's Install, Remove and Rebuild take: a file that
// exists while it is held. We also hold a flock on it, which ends with the
// process, so that a later run can adopt the lock of one that was killed.
func (s *Site) lock(ctx context.Context, o Options) (unlock func(), err error) {
	path := s.namespacePath + ".lock"
	announce := sync.OnceFunc(func() { o.printf("Waiting for the lock %s", path) })
	var file *os.File
	held := poll(ctx, o.Timeout, func() bool {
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
			o.printf("Warning: releasing PCP's lock: %v", err)
		}
	}, nil
}

// tryLock returns neither a file nor an error while someone else holds the lock.
func tryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return adoptLock(path), nil
	}
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX); err == nil {
		_, err = file.WriteString(lockMark)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(path), file.Close())
	}
	return file, nil
}

func adoptLock(path string) *os.File {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	mark, _ := io.ReadAll(io.LimitReader(file, 64))
	if string(mark) == lockMark && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		// A holder that has just released the lock has also deleted this file.
		if opened, err := file.Stat(); err == nil {
			if current, err := os.Stat(path); err == nil && os.SameFile(opened, current) {
				return file
			}
		}
	}
	_ = file.Close()
	return nil
}

// poll calls done until it is true, and reports whether that came before the timeout or the end of ctx.
func poll(ctx context.Context, timeout time.Duration, done func() bool) bool {
	deadline := time.Now().Add(timeout)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}
