// Package pcplab runs tests and benchmarks against a real PCP, in private
// trees that touch none of the system's files or services.
//
// Functions that take a [testing.TB] fail or skip the test, and clean up after it:
//
//	pmcd := pcplab.Start(t, pcplab.Config{
//		Agents: []string{pcplab.Pipe("simple", 253, pcplab.Build(t, "./examples/simple"))},
//		Roots:  []string{pcplab.Dynamic("simple", 253)},
//	})
//	pmcd.Await(t, "value 1", "pminfo", "-f", "simple.numfetch")
package pcplab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// ErrMissing reports that PCP, or a part of it, is not on this machine.
var ErrMissing = errors.New("not found")

// PCP is an installed or unpacked copy of PCP. It is only ever read.
type PCP struct {
	prefix   string // what stands for "/"; empty if PCP is installed
	settings map[string]string
}

// Need returns the PCP that PMDA_PCP_CONF, PCP_CONF or PCP_DIR names, or the installed one, or else
// the one that scripts/unpack-pcp left in the cache folder. See [Check] for what happens without PCP.
func Need(t testing.TB) *PCP {
	t.Helper()
	candidates := []string{
		cmp.Or(os.Getenv("PMDA_PCP_CONF"), os.Getenv("PCP_CONF"), os.Getenv("PCP_DIR")+"/etc/pcp.conf"),
		filepath.Join(cmp.Or(os.Getenv("PMDA_PCP_CACHE"), filepath.Join(cacheDir(), "pcp")), "etc/pcp.conf"),
	}
	if os.Getenv("PMDA_PCP_CONF") != "" {
		candidates = candidates[:1] // Another version must not stand in for it.
	}
	for _, conf := range candidates {
		text, err := os.ReadFile(conf)
		if err != nil {
			continue
		}
		p := &PCP{settings: parseSettings(string(text))}
		if prefix, ok := strings.CutSuffix(conf, "/etc/pcp.conf"); ok {
			p.prefix = prefix
		}
		if exists(filepath.Join(p.Get("PCP_BINADM_DIR"), "pmcd")) {
			noteUser(t)
			return p
		}
	}
	Check(t, fmt.Errorf("PCP %w (scripts/test fetches it)", ErrMissing))
	return nil
}

// cacheDir returns the folder that scripts/lib/unpack.sh fills.
func cacheDir() string {
	usual := filepath.Join(os.Getenv("HOME"), ".cache")
	if os.Geteuid() == 0 {
		usual = "/var/cache"
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), usual), "pmda")
}

// parseSettings does not use package pcpconf, so that tests of that package can use this one.
func parseSettings(text string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && strings.HasPrefix(name, "PCP_") {
			settings[name] = strings.Trim(value, `"'`)
		}
	}
	return settings
}

// Get returns a setting from this copy's own pcp.conf, such as PCP_VERSION.
func (p *PCP) Get(name string) string { return p.settings[name] }

// Tool returns the path of one of PCP's programs, or of any program on PATH.
func (p *PCP) Tool(name string) (string, error) {
	if !strings.Contains(name, "/") {
		for _, dir := range p.binDirs() {
			if path := filepath.Join(dir, name); exists(path) {
				return path, nil
			}
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s %w", name, ErrMissing)
	}
	return path, nil
}

// NeedTool is [PCP.Tool] for a program that the test cannot do without.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	path, err := Need(t).Tool(name)
	Check(t, err)
	return path
}

// Shipped returns the path of a file that PCP ships with one of its agents.
func (p *PCP) Shipped(agent, file string) (string, error) {
	path := filepath.Join(p.Get("PCP_PMDAS_DIR"), agent, file)
	if !exists(path) {
		return "", fmt.Errorf("%s %w", path, ErrMissing)
	}
	return path, nil
}

// Python returns the path of an interpreter that can import PCP's bindings in a [Tree].
func (p *PCP) Python() (string, error) {
	// The bindings are built for one of these, not for whatever is first on PATH.
	python := p.prefix + "/usr/bin/python3"
	if !exists(python) {
		python = "/usr/bin/python3"
	}
	cmd := exec.Command(python, "-c", "import pcp.pmda")
	cmd.Env = append(p.environ(), "PCP_CONF="+p.prefix+"/etc/pcp.conf")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("PCP's Python bindings %w: %w: %s", ErrMissing, err, out)
	}
	return python, nil
}

// Library returns the path of a shared library, such as libpcp_pmda.so.
func (p *PCP) Library(name string) (string, error) {
	for _, dir := range append(p.libDirs(), multiarchDirs("")...) {
		if path := filepath.Join(dir, name); exists(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w", name, ErrMissing)
}

func (p *PCP) binDirs() []string {
	return []string{p.Get("PCP_BIN_DIR"), p.Get("PCP_BINADM_DIR")}
}

func (p *PCP) libDirs() []string {
	return append([]string{p.Get("PCP_LIB_DIR")}, multiarchDirs(p.prefix)...)
}

func multiarchDirs(prefix string) []string {
	var dirs []string
	for _, pattern := range []string{"/usr/lib/*-linux-gnu*", "/lib/*-linux-gnu*"} {
		matches, _ := filepath.Glob(prefix + pattern) // the patterns are well-formed
		dirs = append(dirs, matches...)
	}
	return dirs
}

var pcpSetting = regexp.MustCompile("^(PCP_|PMCD_|PMLOGGER_|PMPROXY_|PMNS_|" + usersVariable + "|" + secondRunVariable + ")")

// environ is our environment without PCP's settings, plus the search paths that this copy needs.
func (p *PCP) environ() []string {
	env := slices.DeleteFunc(os.Environ(), pcpSetting.MatchString)
	env = append(env, prependPath(env, "PATH", p.binDirs()), "LC_ALL=C", "PYTHONDONTWRITEBYTECODE=1")
	if p.prefix != "" {
		perl, _ := filepath.Glob(p.prefix + "/usr/lib/*/perl5/*") // the pattern is well-formed
		env = append(env,
			prependPath(env, "PERL5LIB", perl),
			prependPath(env, "LD_LIBRARY_PATH", p.libDirs()),
			prependPath(env, "PYTHONPATH", []string{p.prefix + "/usr/lib/python3/dist-packages"}))
	}
	return env
}

// prependPath returns the entry for a search path that has first before what it has in env.
func prependPath(env []string, name string, first []string) string {
	var rest string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			rest = value
		}
	}
	return name + "=" + strings.Join(append(first, filepath.SplitList(rest)...), ":")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
