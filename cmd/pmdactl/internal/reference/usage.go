package reference

import (
	"cmp"
	"regexp"
	"strings"
)

// A flagGroup is the flags under one heading of a usage text.
type flagGroup struct {
	title string
	flags []flag
}

type flag struct {
	names string // with the name of its value: "-d, --domain number"
	usage string
}

var (
	// flagLine matches the first line of a flag. Further lines of its text are indented more.
	flagLine = regexp.MustCompile(`^ {1,6}(-\S.*?)(?:(?:  |\t)\s*(.*))?$`)

	// headingLine matches "Options:", but not the "Usage of PATH:" of package flag.
	headingLine = regexp.MustCompile(`^([A-Z][A-Za-z -]{0,40}):$`)
)

// parseUsage finds the flags in what a program prints for --help. It knows the
// layouts of this library, of the packages flag and pflag, and of PCP's C library.
func parseUsage(usage string) []flagGroup {
	var (
		groups  []flagGroup
		heading string // for a group that has yet to begin
		current *flag  // the one that an indented line continues
	)
	for line := range strings.Lines(usage) {
		line = strings.TrimRight(line, " \t\r\n")
		if match := flagLine.FindStringSubmatch(line); match != nil {
			if heading != "" || groups == nil {
				groups, heading = append(groups, flagGroup{title: cmp.Or(heading, "Flags")}), ""
			}
			group := &groups[len(groups)-1]
			group.flags = append(group.flags, flag{names: match[1], usage: match[2]})
			current = &group.flags[len(group.flags)-1]
		} else if text := strings.TrimLeft(line, " \t"); text != line && current != nil {
			current.usage = strings.TrimSpace(current.usage + "\n" + text)
		} else {
			current = nil
			if match := headingLine.FindStringSubmatch(line); match != nil && !strings.HasPrefix(line, "Usage") {
				heading = match[1]
			}
		}
	}
	return groups
}
