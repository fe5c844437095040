// Package manifest reads pmda.yaml, which names an agent's own files and
// describes its package, and works out how those files are put on a host.
package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
)

// FileName is the name of the manifest, beside an agent's source or executable.
const FileName = "pmda.yaml"

const (
	format   = 1
	maxBytes = 64 << 10
	// configDirVariable stands in Args for the folder that holds the agent's files.
	configDirVariable = "${CONFIG_DIR}"
)

// A Manifest describes an agent. The zero value is that of an agent without one.
type Manifest struct {
	Path string // of the file, which the names in Config and Secrets are relative to

	Package, Version, Description, License, Maintainer, Homepage string

	Config  []string // files that are installed, and kept once they are edited
	Secrets []string // files that only root may read, and that are never packaged
	Args    []string // for the agent; see [Manifest.ArgsFor]
	Replace bool     // the agent takes the place of one of PCP's with the same name
	Record  Recording
}

// A Recording says what a package has pmlogger record.
type Recording struct {
	Off bool
	recording.Choice
}

// Find loads the manifest in dir. Without one, it returns nil.
func Find(dir string) (*Manifest, error) {
	path := filepath.Join(dir, FileName)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(filepath.Join(dir, "pmda.yml")); err == nil {
			return nil, fmt.Errorf("%s has a pmda.yml; rename it to %s", dir, FileName)
		}
		return nil, nil
	}
	return Load(path)
}

// Load reads the manifest at path, and checks that the configuration files that it names are there.
func Load(path string) (*Manifest, error) {
	data, err := textfile.Head(path, maxBytes+1)
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d KiB", path, maxBytes>>10)
	}
	m := &Manifest{Path: path}
	if err := m.parse(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Source returns the path of one of the files that the manifest names.
func (m *Manifest) Source(name string) string { return filepath.Join(filepath.Dir(m.Path), name) }

// ArgsFor returns the agent's arguments, where its files are in configDir.
func (m *Manifest) ArgsFor(configDir string) []string {
	var args []string
	for _, arg := range m.Args {
		args = append(args, strings.ReplaceAll(arg, configDirVariable, configDir))
	}
	return args
}

// HasFiles reports whether the agent has files of its own.
func (m *Manifest) HasFiles() bool { return len(m.Config)+len(m.Secrets) > 0 }

// ForInstall returns a manifest file with just what install reads.
func (m *Manifest) ForInstall() []byte {
	list := func(texts []string) string {
		var quoted []string
		for _, text := range texts {
			quoted = append(quoted, strconv.Quote(text)) // YAML has all of Go's escapes.
		}
		return strings.Join(quoted, ", ")
	}
	return fmt.Appendf(nil, "format: %d\nconfig: [%s]\nsecrets: [%s]\nargs: [%s]\nreplace: %t\n", format, list(m.Config), list(m.Secrets), list(m.Args), m.Replace)
}

// Starter returns the manifest of a new agent, whose name must be valid.
func Starter(name string) []byte {
	return fmt.Appendf(nil, `# pmdactl reads this file when it runs, installs or packages the agent.
# Every key is optional.
version: 0.1.0
description: %[1]s metrics for Performance Co-Pilot
# license: Apache-2.0
# maintainer: Your Name <you@example.com>

# The agent's own files go to $PCP_SYSCONF_DIR/%[1]s, which args can name as ${CONFIG_DIR}.
# An upgrade keeps configuration that has been edited. Only root can read a secret,
# and no package holds one.
# config: [%[1]s.conf]
# secrets: [password]
# args: [-config, "${CONFIG_DIR}/%[1]s.conf"]
`, name)
}
