package launch

import (
	"crypto/rand"
	"errors"
	"os"
	"os/user"
	"path/filepath"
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

// unexpand names the sandbox's folders by their settings, as their paths differ in every run.
func (s *sandbox) unexpand(text string) string {
	return strings.NewReplacer(s.varDir(), "$PCP_VAR_DIR", s.workDir(), "$PCP_LOG_DIR",
		s.tmpDir(), "$PCP_TMP_DIR", s.sysconfDir(), "$PCP_SYSCONF_DIR").Replace(text)
}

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
		syscall.ForkLock.RLock() // A child forked now would keep the copy open, and so unfit to run.
		err = os.WriteFile(path, data, 0o755)
		syscall.ForkLock.RUnlock()
	}
	return path, errors.Join(err, os.Chmod(path, 0o755), os.Chmod(s.binDir(), 0o711))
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
			_ = os.Symlink(filepath.Join(cwd, first), filepath.Join(s.workDir(), first)) // The link may be there already.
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
