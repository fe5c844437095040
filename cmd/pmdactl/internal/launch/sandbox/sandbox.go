// Package sandbox runs an agent's program as pmcd would, but in a temporary folder
// with private state and logs. It keeps a well-behaved agent's files apart, and
// confines nothing.
package sandbox

import (
	"crypto/rand"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// A Sandbox is the temporary home of one agent.
type Sandbox struct {
	Conf *pcpconf.Config // the host's
	// Environ is the environment to which programs get the sandbox's settings added. At first it is ours.
	Environ []string
	// Occupied are addresses of a running agent, which programs must leave alone.
	Occupied Addresses
	// Remove deletes the folder.
	Remove func() error

	top     string
	home    string              // below top; the agent may write here even after it changes user
	shown   string              // below top, for paths that any user can see in arguments or among sockets
	starter *syscall.Credential // who starts programs, or nil for this process's user
}

// New makes the folder.
func New() (*Sandbox, error) {
	top, remove, err := TempDir()
	if err != nil {
		return nil, err
	}
	conf, _ := pcpconf.Load() // It is usable whatever the error.
	s := &Sandbox{Conf: conf, Environ: os.Environ(), Remove: remove, top: top}
	s.home, s.shown = filepath.Join(top, rand.Text()[:16]), filepath.Join(top, rand.Text()[:16])
	var errs []error
	for _, dir := range []string{s.BinDir(), s.shown, s.StateDir(), s.WorkDir(), s.tmpDir()} {
		errs = append(errs, os.MkdirAll(dir, 0o700))
	}
	if os.Geteuid() == 0 {
		// The agent may become any user, so all may write in home. Others cannot find
		// it, as its name is random and top cannot be listed.
		for dir, mode := range map[string]os.FileMode{
			top: 0o711, s.shown: 0o755, s.home: 0o755, s.varDir(): 0o755, filepath.Dir(s.StateDir()): 0o755,
			s.StateDir(): 0o777, s.WorkDir(): 0o777, s.tmpDir(): 0o777,
		} {
			errs = append(errs, os.Chmod(dir, mode))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, errors.Join(err, s.Remove())
	}
	linkShared(conf.Get("PCP_VAR_DIR"), s.varDir())
	linkShared(filepath.Join(conf.Get("PCP_VAR_DIR"), "config"), filepath.Join(s.varDir(), "config"))
	linkShared(conf.Get("PCP_TMP_DIR"), s.tmpDir())
	_ = os.Remove(filepath.Join(s.tmpDir(), "hub")) // Neither a hub nor a service on trial may reach the host's hub.
	return s, nil
}

// BinDir returns where to build the program.
func (s *Sandbox) BinDir() string { return filepath.Join(s.top, "bin") }

// WorkDir returns the folder in which the program starts and logs.
func (s *Sandbox) WorkDir() string { return filepath.Join(s.home, "log") }

// StateDir returns where the agent keeps its ids, unless it chooses elsewhere.
func (s *Sandbox) StateDir() string { return filepath.Join(s.varDir(), "config", "pmda") }

// Path returns a place for a file of the caller's that the program can reach.
func (s *Sandbox) Path(name string) string { return filepath.Join(s.shown, name) }

func (s *Sandbox) varDir() string     { return filepath.Join(s.home, "var") }
func (s *Sandbox) tmpDir() string     { return filepath.Join(s.home, "tmp") }
func (s *Sandbox) sysconfDir() string { return s.Path("etc") }

// Unexpand names the sandbox's folders by their settings, as their paths differ in every run.
func (s *Sandbox) Unexpand(text string) string {
	return strings.NewReplacer(s.varDir(), "$PCP_VAR_DIR", s.WorkDir(), "$PCP_LOG_DIR",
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

func (s *Sandbox) env() []string {
	env := append(slices.Clone(s.Environ),
		"PWD="+s.WorkDir(), "TMPDIR="+s.WorkDir(), "PCP_TMPFILE_DIR="+s.WorkDir(), "PCP_LOG_DIR="+s.WorkDir(),
		"PCP_VAR_DIR="+s.varDir(), "PCP_PMDAS_DIR="+s.Conf.Get("PCP_PMDAS_DIR"), "PYTHONDONTWRITEBYTECODE=1",
		"PCP_TMP_DIR="+s.tmpDir(), "PMDA_HUB=")
	if me, err := user.Current(); err == nil && !s.changesUser() {
		env = append(env, "PCP_USER="+me.Username)
	}
	if _, err := os.Stat(s.sysconfDir()); err == nil {
		env = append(env, "PCP_SYSCONF_DIR="+s.sysconfDir())
	}
	return env
}

// changesUser reports whether an agent is to become PCP's user, as under pmcd.
// Only root can do that, and a host without PCP has no such user.
func (s *Sandbox) changesUser() bool {
	if os.Geteuid() != 0 {
		return false
	}
	_, err := account.Lookup(s.Conf.Get("PCP_USER"))
	return err == nil || s.Conf.Path() != "" || os.Getenv("PCP_USER") != ""
}

// MakeRunnable has programs started by the user who would start them under pmcd. It returns
// a path at which that user can run program: its own, or else that of a copy.
func (s *Sandbox) MakeRunnable(program string) (string, error) {
	if s.starter = proc.AgentStarter(s.Conf.Get); s.starter == nil || othersMay(program, 0o005) {
		return program, nil
	}
	data, err := os.ReadFile(program)
	if err != nil {
		return "", err
	}
	// The path shows in the list of processes, so it must not give away home.
	path := filepath.Join(s.BinDir(), filepath.Base(program))
	if path != program {
		syscall.ForkLock.RLock() // A child forked now would keep the copy open, and so unfit to run.
		err = os.WriteFile(path, data, 0o755)
		syscall.ForkLock.RUnlock()
	}
	return path, errors.Join(err, os.Chmod(path, 0o755), os.Chmod(s.BinDir(), 0o711))
}

// StartsAsUs reports whether programs are started by this process's user.
func (s *Sandbox) StartsAsUs() bool { return s.starter == nil }
