package launch

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// A sandbox is the temporary home of an agent's program, logs and state. It
// keeps a well-behaved agent's files apart, and confines nothing.
type sandbox struct {
	top  string
	home string // below top; the agent may write here even after it changes user
	conf *pcpconf.Config
}

func newSandbox() (*sandbox, error) {
	top, err := os.MkdirTemp("", "pmdactl-")
	if err != nil {
		return nil, err
	}
	if top, err = filepath.Abs(top); err != nil {
		return nil, err
	}
	conf, _ := pcpconf.Load() // usable whatever the error
	s := &sandbox{top: top, home: filepath.Join(top, rand.Text()[:16]), conf: conf}
	errs := []error{os.Mkdir(s.binDir(), 0o700), os.MkdirAll(s.stateDir(), 0o755), os.Mkdir(s.workDir(), 0o755)}
	if os.Geteuid() == 0 {
		// Others can pass through top but not list it, so home's name is their key.
		errs = append(errs, os.Chmod(top, 0o711), os.Chmod(s.stateDir(), 0o777), os.Chmod(s.workDir(), 0o777))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, errors.Join(err, s.remove())
	}
	s.mirror("")
	s.mirror("config")
	return s, nil
}

func (s *sandbox) binDir() string   { return filepath.Join(s.top, "bin") }
func (s *sandbox) workDir() string  { return filepath.Join(s.home, "log") }
func (s *sandbox) varDir() string   { return filepath.Join(s.home, "var") }
func (s *sandbox) stateDir() string { return filepath.Join(s.varDir(), "config", "pmda") }
func (s *sandbox) stderr() string   { return filepath.Join(s.top, "stderr") }
func (s *sandbox) remove() error    { return os.RemoveAll(s.top) }

// mirror lets the agent find its configuration below the private PCP_VAR_DIR.
func (s *sandbox) mirror(dir string) {
	shared := filepath.Join(s.conf.Get("PCP_VAR_DIR"), dir)
	entries, _ := os.ReadDir(shared)
	for _, e := range entries {
		// This fails, as it should, for the folders that are private.
		_ = os.Symlink(filepath.Join(shared, e.Name()), filepath.Join(s.varDir(), dir, e.Name()))
	}
}

func (s *sandbox) env() []string {
	env := append(os.Environ(),
		"PWD="+s.workDir(), "TMPDIR="+s.workDir(), "PCP_TMPFILE_DIR="+s.workDir(), "PCP_LOG_DIR="+s.workDir(),
		"PCP_VAR_DIR="+s.varDir(), "PCP_PMDAS_DIR="+s.conf.Get("PCP_PMDAS_DIR"), "PYTHONDONTWRITEBYTECODE=1")
	if me, err := user.Current(); err == nil {
		env = append(env, "PCP_USER="+me.Username)
	}
	return env
}

// adopt keeps relative paths in args working from the sandbox. An argument may
// just happen to match a file, so the file is linked in and the text is left
// alone, unless it is a path that no link can serve.
func (s *sandbox) adopt(args []string) []string {
	cwd, err := os.Getwd()
	if err != nil {
		return args
	}
	adopted := make([]string, len(args))
	for i, arg := range args {
		flag, path := splitFlag(arg)
		first, _, _ := strings.Cut(filepath.Clean(path), "/")
		adopted[i] = arg
		if _, err := os.Lstat(first); path == "" || err != nil {
			continue
		}
		if first == "." || first == ".." {
			adopted[i] = flag + filepath.Join(cwd, path)
		} else {
			_ = os.Symlink(filepath.Join(cwd, first), filepath.Join(s.workDir(), first)) // it may be there already
		}
	}
	return adopted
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

// log returns the ends of the agent's standard error and of its log files.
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
