// Package recorded tells an agent what pmdactl has pmlogger record.
package recorded

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Suffix follows the agent's name in the names of its pmlogconf groups.
const Suffix = ".pmdactl"

// Dir returns the folder of pmlogconf's groups. Its time changes whenever pmdactl changes one.
func Dir(pcpVarDir string) string { return filepath.Join(pcpVarDir, "config", "pmlogconf") }

// Subtrees returns the names in all the groups that pmdactl has written, sorted.
// Each stands for itself and all that is below it. A group that cannot be read has none.
func Subtrees(pcpVarDir string) []string {
	var names []string
	entries, _ := os.ReadDir(Dir(pcpVarDir))
	for _, entry := range entries {
		if entry.Name()[0] == '.' || !strings.Contains(entry.Name(), Suffix) { // A leading dot marks a file that is being written.
			continue
		}
		text, _ := os.ReadFile(filepath.Join(Dir(pcpVarDir), entry.Name()))
		for line := range strings.Lines(string(text)) {
			if line[0] == '\t' {
				names = append(names, strings.Fields(line)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
