package install

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
)

// logMarks is the state of some logs before a change.
type logMarks struct {
	own    []string      // an agent starts these afresh, or renames one to the other
	shared []string      // these only grow
	before []os.FileInfo // of those that exist
}

// markLogs notes the agent's own log, and those of pmcd and pmdaroot, which get what it prints before opening it.
func (s *Site) markLogs(d *daemon, p *plan) logMarks {
	if d == nil {
		return logMarks{}
	}
	// Agents start in pmcd's working directory.
	cwd, _ := d.process.Dir()
	dir := cmp.Or(cwd, s.LogDir())
	own := p.Name + ".log"
	if p.To != nil {
		own = cmp.Or(proc.Option(p.To.Command, "-l", "--log"), own)
	}
	inDir := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	marks := logMarks{
		own:    []string{inDir(own + ".prev"), inDir(own)}, // pmcd restarts a dead agent at once, which renames its log.
		shared: []string{inDir("root.log"), inDir(cmp.Or(d.process.PathOption("-l", "--log"), "pmcd.log"))},
	}
	for _, path := range slices.Concat(marks.own, marks.shared) {
		if info, err := os.Stat(path); err == nil {
			marks.before = append(marks.before, info)
		}
	}
	return marks
}

// routine matches what pmcd logs at every reload: its tables of clients, agents and access rules.
var routine = regexp.MustCompile(strings.Join([]string{
	`^[\s=-]*$`,
	`pmcd\(\d+\) Info:|^pmcd RESTARTED`,
	`^Current PMCD clients|client connection from|^ +\d+  \S+ {2,}\d+\s*$`,
	`^active agent dom| (dso i:|bin (pipe|sock))`,
	`access list|access control|Cur/MaxCons|^ [ yn]{2} [ yn]{2} +\d+ +\d+ `,
}, "|"))

// since returns the end of what each log has gained, ready to follow an error.
func (marks logMarks) since() string {
	const maxLines = 30
	var b strings.Builder
	for _, path := range slices.Concat(marks.own, marks.shared) {
		lines := slices.DeleteFunc(strings.Split(marks.gained(path), "\n"), routine.MatchString)
		if len(lines) > maxLines { // The start stays too, as a panic's cause is at the top of its trace.
			lines = slices.Concat(lines[:maxLines/2], []string{"..."}, lines[len(lines)-maxLines/2:])
		}
		if len(lines) > 0 {
			fmt.Fprintf(&b, "\nFrom %s:\n  %s", path, strings.Join(lines, "\n  "))
		}
	}
	return b.String()
}

func (marks logMarks) gained(path string) string {
	const maxBytes = 1 << 20
	now, err := os.Stat(path)
	if err != nil || !now.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start := max(0, now.Size()-maxBytes)
	for _, before := range marks.before {
		switch {
		case !os.SameFile(before, now):
		case now.ModTime().Equal(before.ModTime()) && now.Size() == before.Size():
			return ""
		case slices.Contains(marks.shared, path):
			start = max(start, min(before.Size(), now.Size()))
		}
	}
	text, _ := io.ReadAll(io.NewSectionReader(file, start, maxBytes))
	return string(text)
}

// LogDir returns the folder in which pmcd and its agents usually log.
func (s *Site) LogDir() string { return filepath.Join(s.get("PCP_LOG_DIR"), "pmcd") }
