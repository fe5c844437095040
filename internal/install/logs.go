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
)

// A logMark is the state of a log before a change.
type logMark struct {
	path   string
	before os.FileInfo // nil if there was no such file
	shared bool        // only grows, whereas an agent starts its own afresh
}

type logMarks []logMark

// markLogs notes the agent's own log, and those of pmcd and pmdaroot, which get what it prints before opening it.
func (s *Site) markLogs(d *daemon, p *plan) logMarks {
	if d == nil {
		return nil
	}
	// Agents start in pmcd's working directory.
	cwd, _ := os.Readlink(d.process.path("cwd"))
	dir := cmp.Or(cwd, s.LogDir())
	own := p.name + ".log"
	if p.to != nil {
		own = cmp.Or(option(p.to.Command, "-l", "--log"), own)
	}
	var marks logMarks
	for i, path := range []string{own, "root.log", cmp.Or(d.process.pathOption("-l", "--log"), "pmcd.log")} {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		before, _ := os.Stat(path)
		marks = append(marks, logMark{path, before, i > 0})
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
	for _, m := range marks {
		lines := slices.DeleteFunc(strings.Split(m.gained(), "\n"), routine.MatchString)
		if len(lines) > maxLines { // a panic's cause is at the top of its trace
			lines = slices.Concat(lines[:maxLines/2], []string{"..."}, lines[len(lines)-maxLines/2:])
		}
		if len(lines) > 0 {
			fmt.Fprintf(&b, "\nFrom %s:\n  %s", m.path, strings.Join(lines, "\n  "))
		}
	}
	return b.String()
}

func (m logMark) gained() string {
	const maxBytes = 1 << 20
	now, err := os.Stat(m.path)
	if err != nil || !now.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(m.path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start := max(0, now.Size()-maxBytes)
	if m.before != nil && os.SameFile(m.before, now) {
		switch {
		case now.ModTime().Equal(m.before.ModTime()) && now.Size() == m.before.Size():
			return ""
		case m.shared:
			start = max(start, min(m.before.Size(), now.Size()))
		}
	}
	text, _ := io.ReadAll(io.NewSectionReader(file, start, maxBytes))
	return string(text)
}

// LogDir returns the folder in which pmcd and its agents usually log.
func (s *Site) LogDir() string { return filepath.Join(s.get("PCP_LOG_DIR"), "pmcd") }
