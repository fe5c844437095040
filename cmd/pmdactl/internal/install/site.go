// Package install adds agents to a pmcd, removes them, and reports on them.
//
// An install or a removal is first worked out as a plan, which changes nothing.
// The plan is saved as a journal and carried out in steps, under PCP's lock. If a
// step fails, the site is rolled back. If the process is killed, the next run
// finishes or rolls back the plan that it finds in the journal.
package install

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

// A Site is one installation of PCP, with its pmcd.
type Site struct {
	get func(setting string) string

	confPath, namespacePath string
	pmnsDir, agentsDir      string
}

// NewSite returns the site whose settings get looks up, in the environment and pcp.conf.
func NewSite(get func(setting string) string) *Site {
	s := &Site{
		get:           get,
		confPath:      get("PCP_PMCDCONF_PATH"),
		namespacePath: get("PMNS_DEFAULT"),
		pmnsDir:       filepath.Join(get("PCP_VAR_DIR"), "pmns"),
		agentsDir:     get("PCP_PMDAS_DIR"),
	}
	if s.namespacePath == "" {
		s.namespacePath = filepath.Join(s.pmnsDir, "root")
	}
	return s
}

// Options adjust an install or a removal.
type Options struct {
	DryRun       bool   // only show the changes
	Offline      bool   // only change files, and leave pmcd alone
	Force        bool   // replace or remove an agent that something else installed
	AllowChanges bool   // go ahead with changes of metrics that archives cannot follow
	ShippedRules []byte // the pmlogrewrite rules that came with the agent, if any
	Record       RecordRequest
	Timeout      time.Duration // for each wait: on the lock, on pmcd, on first values
	Out          io.Writer     // progress and warnings
}

// printf prints a line, which may quote an agent or its log.
func (o Options) printf(format string, args ...any) {
	fmt.Fprintln(o.Out, view.EscapeLines(fmt.Sprintf(format, args...)))
}

func (o Options) warnf(format string, args ...any) { o.printf("Warning: "+format, args...) }

func (s *Site) agentDir(name string) string { return filepath.Join(s.agentsDir, name) }

// CheckWritable reports whether this user may change the site.
func (s *Site) CheckWritable() error {
	if _, err := s.readConf(); err != nil {
		return err
	}
	for _, dir := range []string{filepath.Dir(s.confPath), filepath.Dir(s.namespacePath), s.agentsDir} {
		if err := unix.Access(dir, unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot write in %s: %w\nRun this as root, or see the changes with --dry-run. If root has no Go, run go build first and install the executable", dir, err)
		}
	}
	return nil
}

func (s *Site) readConf() (*pmcdconf.File, error) {
	text, err := os.ReadFile(s.confPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("found no PCP here: there is no %s\nInstall PCP, or set PCP_CONF to its pcp.conf", s.confPath)
	}
	if err != nil {
		return nil, err
	}
	return pmcdconf.Parse(s.confPath, string(text))
}

func (s *Site) readFiles() (*pmcdconf.File, []pmns.Leaf, error) {
	conf, confErr := s.readConf()
	ns, err := s.readNamespace()
	return conf, ns, cmp.Or(confErr, err)
}

func (s *Site) pmnsOptions() pmns.Options { return pmns.Options{IncludeDirs: []string{s.pmnsDir}} }

// ErrNoNamespace means that the site's pmcd has never been started.
var ErrNoNamespace = errors.New("PCP has no namespace yet")

func (s *Site) readNamespace() ([]pmns.Leaf, error) {
	ns, err := pmns.Load(s.namespacePath, s.pmnsOptions())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: there is no %s\nStart pmcd once, or run ./Rebuild in %s", ErrNoNamespace, s.namespacePath, s.pmnsDir)
	}
	return ns, err
}
