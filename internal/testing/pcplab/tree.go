package pcplab

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// privatePaths are the settings that name something writable, and their places in a tree.
var privatePaths = map[string]string{
	"PCP_ETC_DIR":              "etc",
	"PCP_SYSCONF_DIR":          "etc/pcp",
	"PCP_SYSCONFIG_DIR":        "etc/default",
	"PCP_RC_DIR":               "etc/init.d",
	"PCP_PMCDCONF_PATH":        "etc/pcp/pmcd/pmcd.conf",
	"PCP_PMCDOPTIONS_PATH":     "etc/pcp/pmcd/pmcd.options",
	"PCP_PMCDRCLOCAL_PATH":     "etc/pcp/pmcd/rc.local",
	"PCP_PMPROXYOPTIONS_PATH":  "etc/pcp/pmproxy/pmproxy.options",
	"PCP_PMIECONTROL_PATH":     "etc/pcp/pmie/control",
	"PCP_PMLOGGERCONTROL_PATH": "etc/pcp/pmlogger/control",
	"PCP_TLSCONF_PATH":         "etc/pcp/tls.conf",
	"PCP_VAR_DIR":              "var",
	"PCP_PMDAS_DIR":            "var/pmdas",
	"PCP_TMP_DIR":              "var/tmp",
	"PCP_TMPFILE_DIR":          "tmp",
	"PCP_RUN_DIR":              "run",
	"PCP_LOG_DIR":              "log",
	"PCP_ARCHIVE_DIR":          "log/pmlogger",
	"PCP_REMOTE_ARCHIVE_DIR":   "log/pmproxy",
}

var otherDirs = []string{
	"var/config/pmda", "var/config/pmlogconf", "var/config/pmlogger", "var/config/pmlogrewrite",
	"var/pmns", "var/pmcd", "var/tmp/pmcd", "var/tmp/pmlogger", "log/pmcd",
	"etc/pcp/labels/optional", // without it, pmcd fails requests for the host's labels
}

// A Tree is a private PCP installation: its own pcp.conf, configuration, state,
// logs and sockets, owned by the current user. It has room for one pmcd, which
// is the default host of every client run in it. It is safe for concurrent use.
type Tree struct {
	PCP *PCP
	// Dir is short enough to hold sockets, and other users can enter it.
	Dir string
	// Port is the loopback port of the tree's pmcd.
	Port int

	settings map[string]string
	account  *syscall.Credential // of PCP's user, if that is not the current user

	mu        sync.Mutex // guards the fields below
	env       []string
	processes []*Process
}

// NewTree makes a tree that lasts as long as the test. If the test fails, it shows the tree's logs.
func NewTree(t testing.TB) *Tree {
	t.Helper()
	me, err := user.Current()
	Check(t, err)
	return newTree(t, me)
}

func newTree(t testing.TB, pcpUser *user.User) *Tree {
	t.Helper()
	p, port := Need(t), Port(t)
	dir, err := os.MkdirTemp(tempDir(), "pcp")
	Check(t, err)
	tr := &Tree{PCP: p, Dir: dir, Port: port, settings: maps.Clone(p.settings)}
	t.Cleanup(func() {
		if t.Failed() {
			tr.showLogs(t)
		}
		if err := tr.Close(); err != nil {
			t.Error(err)
		}
	})
	tr.env = append(p.environ(),
		"PCP_CONF="+tr.Conf(),
		"PMCD_PORT="+strconv.Itoa(port), // or clients would fall back on the system's pmcd
		"PMLOGGER_LOCAL=1", "PMPROXY_LOCAL=1", "PCP_DERIVED_CONFIG=")
	Check(t, tr.populate(pcpUser))
	return tr
}

func (tr *Tree) showLogs(t testing.TB) {
	t.Helper()
	const tail = 3000
	for _, pattern := range []string{"log/*.out", "log/*/*.log*"} {
		paths, _ := filepath.Glob(tr.Path(pattern)) // the patterns are well-formed
		for _, path := range paths {
			if text := readText(path); text != "" {
				t.Logf("%s:\n%s", path, text[max(0, len(text)-tail):])
			}
		}
	}
}

func (tr *Tree) populate(pcpUser *user.User) error {
	tr.settings["PCP_USER"], tr.settings["PCP_GROUP"] = pcpUser.Username, pcpUser.Gid
	if group, err := user.LookupGroupId(pcpUser.Gid); err == nil {
		tr.settings["PCP_GROUP"] = group.Name
	}
	dirs := slices.Clone(otherDirs)
	for name, path := range privatePaths {
		tr.settings[name] = tr.Path(path)
		if strings.HasSuffix(name, "_PATH") {
			path = filepath.Dir(path)
		}
		dirs = append(dirs, path)
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(tr.Path(dir), 0o755); err != nil {
			return err
		}
	}
	var conf strings.Builder
	for _, name := range slices.Sorted(maps.Keys(tr.settings)) {
		value := tr.settings[name]
		if strings.Contains(value, " ") {
			value = `"` + value + `"`
		}
		fmt.Fprintf(&conf, "%s=%s\n", name, value)
	}
	return errors.Join(os.Chmod(tr.Dir, 0o755), os.WriteFile(tr.Conf(), []byte(conf.String()), 0o644))
}

// Path returns the path of a file in the tree.
func (tr *Tree) Path(elem ...string) string {
	return filepath.Join(tr.Dir, filepath.Join(elem...))
}

// WriteFile writes a file in the tree, making its folder if need be, and returns its path.
func (tr *Tree) WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := tr.Path(name)
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Conf returns the path of the tree's pcp.conf.
func (tr *Tree) Conf() string { return tr.Path("etc/pcp.conf") }

// Get returns a setting from the tree's pcp.conf.
func (tr *Tree) Get(name string) string { return tr.settings[name] }

// StateDir returns the folder in which agents keep their instance caches.
func (tr *Tree) StateDir() string { return tr.Path("var/config/pmda") }

// LogDir returns pmcd's working directory, where the agents that it starts write their logs.
func (tr *Tree) LogDir() string { return tr.Path("log/pmcd") }

// Env returns the whole environment of the programs that run in the tree.
func (tr *Tree) Env() []string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.env)
}

// Setenv adds a variable for the programs started from now on.
func (tr *Tree) Setenv(name, value string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.env = append(tr.env, name+"="+value)
}

// Close kills all that was launched in the tree, with its descendants, and removes the tree.
func (tr *Tree) Close() error {
	tr.mu.Lock()
	processes := tr.processes
	tr.processes = nil
	tr.mu.Unlock()
	for _, p := range processes {
		p.killGroup()
	}
	// A dying agent may still be writing.
	return Poll(func() error { return os.RemoveAll(tr.Dir) })
}
