// Package atomicfile replaces a file in one step, so that a reader sees the old
// contents or the new, however the writer ends.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write replaces the file at path with what fill writes, and waits for it to
// reach the disk. An old file keeps its mode and, where we may give files away,
// its owner; a new one gets perm. A symbolic link is followed. If fill or a
// write fails, the old file is untouched.
func Write(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f, err := Create(path, perm)
	if err != nil {
		return err
	}
	defer f.Discard()

	w := bufio.NewWriter(f)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := f.Commit(); err != nil {
		return err
	}
	// The file is in place, so a directory that cannot be synced is no failure.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// A File is the next version of a file, unseen until Commit.
type File struct {
	temp     *os.File // nil once committed or discarded
	path     string
	replaces bool
}

// Create starts the next version of the file at path, for callers that choose
// when to sync and commit. Mode and owner are as for Write, but a symbolic link
// is replaced, not followed. The caller must call Discard.
func Create(path string, perm fs.FileMode) (*File, error) {
	old, err := os.Lstat(path)
	replaces := err == nil && old.Mode().IsRegular()
	if err == nil && !replaces && old.Mode()&fs.ModeSymlink == 0 {
		return nil, fmt.Errorf("replace %s: not a regular file", path)
	}
	temp, err := createTemp(path)
	if err != nil {
		return nil, fmt.Errorf("replace %s: %w", path, err)
	}
	f := &File{temp: temp, path: path, replaces: replaces}
	if replaces {
		perm = old.Mode().Perm()
		keepOwner(temp, old)
	}
	if err := temp.Chmod(perm); err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

// Replaces reports whether there is an old version, which a power failure could
// lose if the new one is committed without Sync.
func (f *File) Replaces() bool { return f.replaces }

// Write appends to the new version, unbuffered.
func (f *File) Write(p []byte) (int, error) { return f.temp.Write(p) }

// Sync waits until what was written is on the disk.
func (f *File) Sync() error { return f.temp.Sync() }

// Commit puts the new version in place.
func (f *File) Commit() error {
	// Closing gives up the lock on the temporary name, so it comes last.
	if err := os.Rename(f.temp.Name(), f.path); err != nil {
		return err
	}
	temp := f.temp
	f.temp = nil
	return temp.Close()
}

// Discard drops the new version. After Commit it does nothing.
func (f *File) Discard() {
	if f.temp != nil {
		_ = os.Remove(f.temp.Name())
		_ = f.temp.Close()
		f.temp = nil
	}
}

// keepOwner is best effort: only root may give a file away, but the members of
// a group may give it to the group.
func keepOwner(f *os.File, old fs.FileInfo) {
	if st, ok := old.Sys().(*syscall.Stat_t); ok && f.Chown(int(st.Uid), int(st.Gid)) != nil {
		_ = f.Chown(-1, int(st.Gid))
	}
}

const maxWriters = 256

// createTemp returns a new, locked file beside path. The names are tried in a
// fixed order, so each write clears away what a killed writer left behind.
func createTemp(path string) (*os.File, error) {
	dir, base := filepath.Split(path)
	for n := range maxWriters {
		name := fmt.Sprintf("%s.%s.tmp%d", dir, base, n)
		removeAbandoned(name)
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if claim(f) {
			return f, nil
		}
		_ = f.Close()
	}
	return nil, fmt.Errorf("all %d temporary names are in use", maxWriters)
}

func removeAbandoned(name string) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if claim(f) {
		_ = os.Remove(name)
	}
}

// claim locks f and reports whether its name is now ours to rename or remove.
// A file system without locks has to do without this protection.
func claim(f *os.File) bool {
	if errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return false
	}
	opened, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(f.Name())
	return err == nil && os.SameFile(opened, named)
}
