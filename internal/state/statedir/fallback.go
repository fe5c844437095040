package statedir

import (
	"fmt"
	"hash/fnv"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Usable returns path, or a temporary directory that stands in for it if it cannot
// be written and holds nothing of the domain.
//
// A running pmlogger exits if a restarted agent cannot describe a metric that it
// has yet to find again, and only the saved state can. A temporary directory
// serves for that, because pmlogger does not outlast the host's restart either.
func Usable(path string, domain int, log *slog.Logger) string {
	if path == "" || canWrite(path) || holdsDomain(path, domain) {
		return path
	}
	// The hash keeps apart the agents of different PCP installations.
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(path)) // A hash never fails.
	standIn := filepath.Join(os.TempDir(), fmt.Sprintf("pmda-%d-%08x", os.Geteuid(), hash.Sum32()))
	_ = os.Mkdir(standIn, 0o700) // It may exist, and is checked either way.
	if !isPrivate(standIn) || !canWrite(standIn) {
		return path
	}
	log.Warn("cannot write to the state directory, so ids will not be kept for long; set Agent.StateDir",
		"dir", path, "using", standIn)
	return standIn
}

func canWrite(dir string) bool {
	return unix.Faccessat(unix.AT_FDCWD, dir+"/.", unix.W_OK|unix.X_OK, unix.AT_EACCESS) == nil
}

func holdsDomain(dir string, domain int) bool {
	files, _ := os.ReadDir(dir) // What cannot be listed counts as empty.
	prefix := fmt.Sprint(domain, ".")
	return slices.ContainsFunc(files, func(f os.DirEntry) bool { return strings.HasPrefix(f.Name(), prefix) })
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
