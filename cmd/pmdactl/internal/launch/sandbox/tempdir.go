package sandbox

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
)

var tempName = regexp.MustCompile(`^pmdactl-tmp-[A-Z2-7]{10}$`)

// TempDir makes a private temporary folder. The folder is locked for as long as
// this process lives, so that a later call can remove it if the process is killed.
func TempDir() (path string, remove func() error, err error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", nil, err
	}
	if os.Geteuid() == 0 && !othersMay(parent, 0o001) {
		parent = "/tmp" // An agent that has given up root must reach its folder.
	}
	removeAbandoned(parent)
	for {
		path = filepath.Join(parent, "pmdactl-tmp-"+rand.Text()[:10])
		if err := os.Mkdir(path, 0o700); err != nil {
			return "", nil, err
		}
		dir, err := lockDir(path, syscall.LOCK_EX)
		if errors.Is(err, os.ErrNotExist) {
			continue // Another run took it for abandoned before it was locked.
		} else if err != nil {
			return "", nil, errors.Join(err, os.Remove(path))
		}
		return path, func() error {
			defer dir.Close()
			removeAbandoned(parent) // The children of a killed run may have been writing the first time.
			return os.RemoveAll(path)
		}, nil
	}
}

// removeAbandoned removes this user's temporary folders that no process has locked.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if !tempName.MatchString(e.Name()) {
			continue
		}
		path := filepath.Join(parent, e.Name())
		if dir, err := lockDir(path, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			_ = os.RemoveAll(path) // The next run tries again.
			_ = dir.Close()
		}
	}
}

// lockDir opens and locks a folder that belongs to this user.
func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var stat syscall.Stat_t
	if err = syscall.Flock(int(dir.Fd()), how); err == nil {
		err = syscall.Lstat(path, &stat)
	}
	if err == nil && int(stat.Uid) != os.Geteuid() {
		err = os.ErrPermission
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// othersMay reports whether every user can reach path, and has those permission bits on it.
func othersMay(path string, perm os.FileMode) bool {
	if target, err := filepath.EvalSymlinks(path); err != nil || target != path && !othersMay(target, perm) {
		return false
	}
	info, err := os.Stat(path)
	if err != nil || info.Mode()&perm != perm {
		return false
	}
	return path == "/" || othersMay(filepath.Dir(path), 0o001)
}
