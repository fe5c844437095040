// Package omlab runs pmdaopenmetrics and PCP's Python agent under a private
// pmcd, for tests and benchmarks. Both read the tree's own config directory,
// never the one that PCP ships, which names real servers.
package omlab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// ConfigDir returns the agents' default config directory in a tree.
func ConfigDir(tree *pcplab.Tree) string {
	return filepath.Join(tree.Get("PCP_PMDAS_DIR"), "openmetrics", "config.d")
}

// WriteSource writes a file in the config directory, executable if it starts with #!.
func WriteSource(tree *pcplab.Tree, name, content string) error {
	path := filepath.Join(ConfigDir(tree), name)
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	hidden := filepath.Join(filepath.Dir(path), ".new")
	if err := pcplab.WriteExecutable(hidden, content, mode); err != nil {
		return err
	}
	return os.Rename(hidden, path)
}

// Go returns a pmcd that runs pmdaopenmetrics on the line that pmdactl install writes.
func Go(t testing.TB, args ...string) pcplab.Config {
	t.Helper()
	return config(pcplab.Pipe("openmetrics", 144, pcplab.Build(t, "./cmd/pmdaopenmetrics"), args...))
}

// Python returns a pmcd that runs the Python agent.
func Python(t testing.TB, tree *pcplab.Tree) pcplab.Config {
	t.Helper()
	python, err := tree.PCP.Python()
	pcplab.Check(t, err)
	script, err := tree.PCP.Shipped("openmetrics", "pmdaopenmetrics.python")
	pcplab.Check(t, err)
	c := config(fmt.Sprintf("openmetrics 144 pipe binary notready %s %s -c %s -u %s -t 30 -l python.log",
		python, script, ConfigDir(tree), tree.Get("PCP_USER")))
	c.Options = []string{"-t", "60"} // a busy machine must not get it dropped
	return c
}

func config(line string) pcplab.Config {
	return pcplab.Config{Agents: []string{line}, Roots: []string{pcplab.Dynamic("openmetrics", 144)}}
}
