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
func (s *Site) markLogs(d *PMCD, agent *Agent) logMarks {
	if d == nil || agent == nil {
		return logMarks{}
	}
	// Agents start in pmcd's working directory.
	cwd, _ := d.process.Dir()
	dir := cmp.Or(cwd, filepath.Join(s.get("PCP_LOG_DIR"), "pmcd"))
	own := cmp.Or(proc.Option(agent.Command, "-l", "--log"), agent.Name+".log")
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
	for _, log := range marks.read(os.Open) {
		lines := slices.DeleteFunc(strings.Split(log.gained, "\n"), routine.MatchString)
		if len(lines) > maxLines { // The start stays too, as a panic's cause is at the top of its trace.
			lines = slices.Concat(lines[:maxLines/2], []string{"..."}, lines[len(lines)-maxLines/2:])
		}
		if len(lines) > 0 {
			fmt.Fprintf(&b, "\nFrom %s:\n  %s", log.path, strings.Join(lines, "\n  "))
		}
	}
	return b.String()
}

// A logText is what one log has gained.
type logText struct {
	path, gained string
	file         os.FileInfo
}

// read takes a log before its .prev, so that one that is renamed meanwhile is met twice and not missed.
func (marks logMarks) read(open func(string) (*os.File, error)) (logs []logText) {
	for _, path := range slices.Backward(slices.Concat(marks.own, marks.shared)) {
		// Opening a FIFO would wait for a writer.
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		file, err := open(path)
		if err != nil {
			continue
		}
		if now, err := file.Stat(); err == nil {
			logs = slices.DeleteFunc(logs, func(l logText) bool { return os.SameFile(l.file, now) })
			logs = slices.Insert(logs, 0, logText{path, marks.gained(file, now), now})
		}
		_ = file.Close() // It was only read.
	}
	return logs
}

func (marks logMarks) gained(file *os.File, now os.FileInfo) string {
	const maxBytes = 1 << 20
	start := max(0, now.Size()-maxBytes)
	for _, before := range marks.before {
		switch {
		case !os.SameFile(before, now):
		case now.ModTime().Equal(before.ModTime()) && now.Size() == before.Size():
			return ""
		case slices.Contains(marks.shared, file.Name()):
			start = max(start, min(before.Size(), now.Size()))
		}
	}
	text, _ := io.ReadAll(io.NewSectionReader(file, start, maxBytes))
	return string(text)
}

// Log returns the ends of an agent's last two logs, and the last thing that pmcd has logged about it.
func (s *Site) Log(d *PMCD, a *Agent) string {
	marks := s.markLogs(d, a)
	text := logMarks{own: marks.own}.since()
	for _, log := range (logMarks{shared: marks.shared}).read(os.Open) {
		for _, line := range slices.Backward(strings.Split(log.gained, "\n")) {
			if strings.Contains(line, `"`+a.Name+`" agent`) {
				text += fmt.Sprintf("\nFrom %s:\n  %s", log.path, line)
				break
			}
		}
	}
	return strings.TrimSpace(text)
}
