package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// A sandbox is the temporary home of an agent's program, logs and state. It
// keeps a well-behaved agent's files apart, and confines nothing.
type sandbox struct {
	top    string
	home   string // below top; the agent may write here even after it changes user
	conf   *pcpconf.Config
	remove func() error
}

func newSandbox() (*sandbox, error) {
	top, remove, err := TempDir()
	if err != nil {
		return nil, err
	}
	conf, _ := pcpconf.Load() // It is usable whatever the error.
	s := &sandbox{top: top, home: filepath.Join(top, rand.Text()[:16]), conf: conf, remove: remove}
	errs := []error{os.Mkdir(s.binDir(), 0o700), os.MkdirAll(s.stateDir(), 0o755), os.Mkdir(s.workDir(), 0o755), os.Mkdir(s.tmpDir(), 0o755)}
	if os.Geteuid() == 0 {
		// The agent may become any user, so all may write in home. Others cannot find
		// it, as its name is random and top cannot be listed.
		for dir, mode := range map[string]os.FileMode{
			top: 0o711, s.home: 0o755, s.varDir(): 0o755, filepath.Dir(s.stateDir()): 0o755,
			s.stateDir(): 0o777, s.workDir(): 0o777, s.tmpDir(): 0o777,
		} {
			errs = append(errs, os.Chmod(dir, mode))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, errors.Join(err, s.remove())
	}
	linkShared(conf.Get("PCP_VAR_DIR"), s.varDir())
	linkShared(filepath.Join(conf.Get("PCP_VAR_DIR"), "config"), filepath.Join(s.varDir(), "config"))
	linkShared(conf.Get("PCP_TMP_DIR"), s.tmpDir())
	_ = os.Remove(filepath.Join(s.tmpDir(), "hub")) // Neither a hub nor a service on trial may reach the host's hub.
	return s, nil
}

func (s *sandbox) binDir() string   { return filepath.Join(s.top, "bin") }
func (s *sandbox) workDir() string  { return filepath.Join(s.home, "log") }
func (s *sandbox) varDir() string   { return filepath.Join(s.home, "var") }
func (s *sandbox) tmpDir() string   { return filepath.Join(s.home, "tmp") }
func (s *sandbox) stateDir() string { return filepath.Join(s.varDir(), "config", "pmda") }
func (s *sandbox) stderr() string   { return filepath.Join(s.top, "stderr") }

// linkShared lets the agent find in a private folder what the host's has, such as its configuration.
func linkShared(shared, private string) {
	entries, _ := os.ReadDir(shared)
	for _, e := range entries {
		// This fails, as it should, for the subfolders that are private.
		_ = os.Symlink(filepath.Join(shared, e.Name()), filepath.Join(private, e.Name()))
	}
}

func (s *sandbox) env() []string {
	env := append(os.Environ(),
		"PWD="+s.workDir(), "TMPDIR="+s.workDir(), "PCP_TMPFILE_DIR="+s.workDir(), "PCP_LOG_DIR="+s.workDir(),
		"PCP_VAR_DIR="+s.varDir(), "PCP_PMDAS_DIR="+s.conf.Get("PCP_PMDAS_DIR"), "PYTHONDONTWRITEBYTECODE=1",
		"PCP_TMP_DIR="+s.tmpDir(), "PMDA_HUB=")
	if me, err := user.Current(); err == nil && !s.changesUser() {
		env = append(env, "PCP_USER="+me.Username)
	}
	return env
}

// changesUser reports whether an agent is to become PCP's user, as under pmcd.
// Only root can do that, and a host without PCP has no such user.
func (s *sandbox) changesUser() bool {
	if os.Geteuid() != 0 {
		return false
	}
	_, err := account.Lookup(s.conf.Get("PCP_USER"))
	return err == nil || s.conf.Path() != "" || os.Getenv("PCP_USER") != ""
}

// share returns a path at which any user can run the program: its own, or else
// that of a copy, such as an install would make.
func (s *sandbox) share(program string) (string, error) {
	if othersMay(program, 0o005) {
		return program, nil
	}
	data, err := os.ReadFile(program)
	if err != nil {
		return "", err
	}
	// The path shows in the list of processes, so it must not give away home.
	path := filepath.Join(s.binDir(), filepath.Base(program))
	if path != program {
		err = os.WriteFile(path, data, 0o755)
	}
	return path, errors.Join(err, os.Chmod(path, 0o755), os.Chmod(s.binDir(), 0o711))
}

// copyIDs copies the host's saved state of a domain into the sandbox, as that of another.
func (s *sandbox) copyIDs(from, to int) error {
	dir := filepath.Join(s.conf.Get("PCP_VAR_DIR"), "config", "pmda")
	entries, _ := os.ReadDir(dir) // A host that has none has no ids.
	for _, e := range entries {
		if rest, ok := strings.CutPrefix(e.Name(), strconv.Itoa(from)+"."); ok && e.Type().IsRegular() {
			err := copyWithOwner(filepath.Join(dir, e.Name()), filepath.Join(s.stateDir(), strconv.Itoa(to)+"."+rest))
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

// linkArgs keeps relative paths in args working from the sandbox. An argument may
// just happen to match a file, so the file is linked in and the text is left
// alone, unless it is a path that no link can serve.
func (s *sandbox) linkArgs(args []string) []string {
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
			_ = os.Symlink(filepath.Join(cwd, first), filepath.Join(s.workDir(), first)) // it may be there already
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

// log returns the ends of what the agent printed and of its log files.
func (s *sandbox) log() string {
	logs := []string{tail(s.stderr())}
	entries, _ := os.ReadDir(s.workDir())
	for _, e := range entries {
		if e.Type().IsRegular() && filepath.Ext(e.Name()) == ".log" {
			logs = append(logs, tail(filepath.Join(s.workDir(), e.Name())))
		}
	}
	return strings.TrimSpace(strings.Join(logs, "\n"))
}

func tail(path string) string {
	const most = 16 << 10
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, seekErr := f.Seek(-most, io.SeekEnd) // fails for a shorter file
	data, _ := io.ReadAll(io.LimitReader(f, most))
	if _, wholeLines, found := strings.Cut(string(data), "\n"); found && seekErr == nil {
		return "...\n" + strings.TrimSpace(wholeLines)
	}
	return strings.TrimSpace(string(data))
}
