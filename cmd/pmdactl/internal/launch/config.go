package launch

import (
	"os"
	"path/filepath"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// Config gives a program the arguments and files of its manifest, as an install
// would leave them, in a private $PCP_SYSCONF_DIR.
type Config struct {
	Manifest *manifest.Manifest // nil for none
	Name     string             // the agent's, and so its folder's
	// AsShipped ignores the files that this host has for the agent.
	AsShipped bool
	// Find takes Manifest and Name from the program, for a caller that has not built it.
	Find bool
}

// FindManifest returns the manifest beside the program or its source, or nil if there is none.
func (p Program) FindManifest() (*manifest.Manifest, error) {
	m, err := manifest.Find(p.Home)
	if err != nil || m.Path == "" {
		return nil, err
	}
	return m, nil
}

func (s *sandbox) sysconfDir() string { return filepath.Join(s.home, "etc") }

// stage makes the private folder if the program has files, and returns the arguments that come before its others.
func (s *sandbox) stage(c Config) (args []string, err error) {
	if c.Manifest == nil {
		return nil, nil
	}
	shared := s.conf.Get("PCP_SYSCONF_DIR")
	hostDir, dir := manifest.ConfigDir(shared, c.Name), manifest.ConfigDir(s.sysconfDir(), c.Name)
	if !c.Manifest.HasFiles() {
		return c.Manifest.ArgsFor(hostDir), nil
	}
	if c.AsShipped {
		hostDir = ""
	}
	err = c.Manifest.Stage(dir, hostDir)
	linkShared(shared, s.sysconfDir())
	return c.Manifest.ArgsFor(dir), err
}

// configEnv returns the setting that leads to the private folder, if there is one.
func (s *sandbox) configEnv() []string {
	if _, err := os.Stat(s.sysconfDir()); err != nil {
		return nil
	}
	return []string{"PCP_SYSCONF_DIR=" + s.sysconfDir()}
}
