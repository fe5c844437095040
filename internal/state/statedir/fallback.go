package statedir

import (
	"fmt"
	"hash/fnv"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Usable returns path, or a temporary directory that stands in for it if it cannot
// be written. That starts with a copy of what path holds of the domain.
//
// A running pmlogger exits if a restarted agent cannot describe a metric that it
// has yet to find again, and only the saved state can. A temporary directory
// serves for that, because pmlogger does not outlast the host's restart either.
func Usable(path string, domain int, log *slog.Logger) string {
	if path == "" || canWrite(path) {
		return path
	}
	// The hash keeps apart the agents of different PCP installations.
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(path)) // A hash never fails.
	standIn := filepath.Join(os.TempDir(), fmt.Sprintf("pmda-%d-%08x", os.Geteuid(), hash.Sum32()))
	_ = os.Mkdir(standIn, 0o700) // It may exist, and is checked either way.
	if !isPrivate(standIn) || !canWrite(standIn) || copyDomain(standIn, path, domain) != nil {
		return path
	}
	log.Warn("cannot write to the state directory, so ids will not be kept for long; set Agent.StateDir",
		"dir", path, "using", standIn)
	return standIn
}

func canWrite(dir string) bool {
	return unix.Faccessat(unix.AT_FDCWD, dir+"/.", unix.W_OK|unix.X_OK, unix.AT_EACCESS) == nil
}

// copyDomain copies the files of a domain that the folder to lacks, or has an older version of.
func copyDomain(to, from string, domain int) error {
	prefix := fmt.Sprint(domain, ".")
	return fs.WalkDir(os.DirFS(from), ".", func(name string, d fs.DirEntry, err error) error {
		switch target := filepath.Join(to, name); {
		case err != nil || !strings.HasPrefix(name, prefix):
			return nil // What cannot be listed counts as empty.
		case d.IsDir():
			return os.MkdirAll(target, 0o700)
		case !d.Type().IsRegular() || modified(target).After(modified(filepath.Join(from, name))):
			return nil
		default:
			data, err := os.ReadFile(filepath.Join(from, name))
			if err != nil {
				return err
			}
			return os.WriteFile(target, data, fileMode)
		}
	})
}

// modified returns the zero time for a file that is absent.
func modified(path string) (t time.Time) {
	if info, err := os.Stat(path); err == nil {
		t = info.ModTime()
	}
	return t
}

// isPrivate reports whether dir is a directory that no other user can have filled.
func isPrivate(dir string) bool {
	info, err := os.Lstat(dir)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && info.Mode().Perm()&0o077 == 0 && int(stat.Uid) == os.Geteuid()
}
