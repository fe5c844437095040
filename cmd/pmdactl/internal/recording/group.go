package recording

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// Dir returns the folder of pmlogconf's groups.
func Dir(varDir string) string { return filepath.Join(varDir, "config", "pmlogconf") }

// A File is one group of pmlogconf's, for [Dir]. One without Text must not exist.
type File struct {
	Name string
	Text []byte
}

// FileNames returns the names of an agent's groups: the periodic one, and the one for discrete metrics.
func FileNames(agent string) [2]string {
	return [2]string{agent + ".pmdactl", agent + ".pmdactl-once"}
}

// Groups returns the agent's groups. The first always exists, and keeps the choice.
func (s *Selection) Groups(agent string) [2]File {
	names := FileNames(agent)
	files := [2]File{{Name: names[0]}, {Name: names[1]}}
	files[0].Text = group(s.comment(), "Metrics of the "+agent+" agent", delta(s.Interval), s.Periodic)
	if len(s.Once) > 0 {
		files[1].Text = group("", "Discrete metrics of the "+agent+" agent", "once", s.Once)
	}
	return files
}

func group(comment, title, delta string, names []string) []byte {
	// A probe would drop the group for a whole day if the agent was still starting when pmlogger did.
	state := "include"
	if len(names) == 0 {
		state = "exclude"
	}
	text := []byte("#pmlogconf-setup 2.0\n# pmdactl writes this file again at each install. Change it with install's --record flags.\n")
	if comment != "" {
		text = fmt.Appendln(text, comment)
	}
	text = fmt.Appendf(text, "ident\t%s\nforce\t%s\ndelta\t%s\n", title, state, delta)
	for _, name := range names {
		text = fmt.Appendf(text, "\t%s\n", name)
	}
	return text
}

func delta(interval time.Duration) string {
	switch {
	case interval == 0:
		return "default"
	case interval%time.Second == 0:
		return fmt.Sprintf("%d sec", interval/time.Second)
	}
	return fmt.Sprintf("%d msec", interval.Milliseconds())
}

// Statements returns what a configuration that pmlogconf does not manage needs for the selection.
func (s *Selection) Statements() string {
	var text strings.Builder
	for i, names := range [][]string{s.Periodic, s.Once} {
		if len(names) > 0 {
			fmt.Fprintf(&text, "log advisory on %s { %s }\n", []string{delta(s.Interval), "once"}[i], strings.Join(names, " "))
		}
	}
	return text.String()
}
