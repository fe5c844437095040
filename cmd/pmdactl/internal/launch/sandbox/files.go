package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// Stage gives the named agent the files of its manifest, in a private $PCP_SYSCONF_DIR,
// and returns the manifest's arguments. Unless asShipped, the host's own files for it count too.
func (s *Sandbox) Stage(m *manifest.Manifest, name string, asShipped bool) (args []string, err error) {
	shared := s.Conf.Get("PCP_SYSCONF_DIR")
	hostDir, dir := manifest.ConfigDir(shared, name), manifest.ConfigDir(s.sysconfDir(), name)
	if !m.HasFiles() {
		return m.ArgsFor(hostDir), nil
	}
	if asShipped {
		hostDir = ""
	}
	err = m.Stage(dir, hostDir)
	linkShared(shared, s.sysconfDir())
	return m.ArgsFor(dir), err
}

// LinkArgs keeps relative paths in args working from the sandbox. An argument may
// just happen to match a file, so the file is linked in and the text is left
// alone, unless it is a path that no link can serve.
func (s *Sandbox) LinkArgs(args []string) []string {
	cwd, err := os.Getwd()
	if err != nil {
		return args
	}
	linked := make([]string, len(args))
	for i, arg := range args {
		flag, path := splitFlag(arg)
		first, _, _ := strings.Cut(filepath.Clean(path), "/")
		linked[i] = arg
		if _, err := os.Lstat(first); path == "" || err != nil {
			continue
		}
		if first == "." || first == ".." {
			linked[i] = flag + filepath.Join(cwd, path)
		} else {
			_ = os.Symlink(filepath.Join(cwd, first), filepath.Join(s.WorkDir(), first)) // The link may be there already.
		}
	}
	return linked
}

// splitFlag separates the value in "--flag=value" and "-fvalue".
func splitFlag(arg string) (flag, value string) {
	if !strings.HasPrefix(arg, "-") {
		return "", arg
	}
	at := min(len("-f"), len(arg))
	if i := strings.IndexByte(arg, '='); i >= 0 {
		at = i + 1
	}
	return arg[:at], arg[at:]
}

// CopyIDs copies the host's saved state of a domain into the sandbox, as that of another.
// It includes the folders of a hub's services, so that a trial run shows their metrics.
func (s *Sandbox) CopyIDs(from, to int) error {
	host, err := os.OpenRoot(filepath.Join(s.Conf.Get("PCP_VAR_DIR"), "config", "pmda"))
	if err != nil {
		return nil // A host that has no such folder has no ids.
	}
	defer host.Close()
	box, err := os.OpenRoot(s.StateDir())
	if err != nil {
		return err
	}
	defer box.Close()
	old, next := "/"+strconv.Itoa(from)+".", "/"+strconv.Itoa(to)+"."
	return fs.WalkDir(host.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case !strings.HasPrefix("/"+path, old) && entry.IsDir():
			return fs.SkipDir
		case strings.HasPrefix("/"+path, old) && (entry.IsDir() || entry.Type().IsRegular()):
			err = copyWithOwner(host, path, box, strings.ReplaceAll("/"+path, old, next)[1:])
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("copying the agent's ids: %w", err)
		}
		return nil
	})
}

// copyWithOwner copies a file, or makes a folder. It stays within both roots and keeps the owner
// and mode, so that PCP's user, who can write in them, gets to read nothing new through root.
func copyWithOwner(host *os.Root, from string, box *os.Root, to string) error {
	src, err := host.OpenFile(from, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer src.Close()
	info, err := src.Stat()
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if err == nil && info.IsDir() {
		flags, err = os.O_RDONLY|syscall.O_DIRECTORY, box.Mkdir(to, 0o700)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	if err != nil {
		return err
	}
	dst, err := box.OpenFile(to, flags, 0o600)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		_, err = io.Copy(dst, src)
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
		err = errors.Join(err, dst.Chown(int(owner.Uid), int(owner.Gid)))
	}
	return errors.Join(err, dst.Chmod(info.Mode().Perm()), dst.Close())
}
