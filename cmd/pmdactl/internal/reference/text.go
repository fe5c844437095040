package reference

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

// printable spells out control characters, and leaves single spaces between words.
func printable(text string) string { return view.Escape(strings.Join(strings.Fields(text), " ")) }

// writeHelp gives the first line a paragraph of its own.
func writeHelp(f format, help string) {
	first, rest, _ := strings.Cut(help, "\n")
	writeText(f, first)
	writeText(f, rest)
}

// laidOut matches a line whose place matters: one that is indented, has columns, or is an item of a list.
var laidOut = regexp.MustCompile(`^ |[^.:!? ]  |   |^([-*+]|\d+[.):]) `)

// writeText lets prose be filled to the reader's width, and keeps the lines of tables and lists.
func writeText(f format, text string) {
	var block []string
	for line := range strings.SplitSeq(view.EscapeLines(expandTabs(text))+"\n", "\n") {
		if strings.TrimSpace(line) != "" {
			block = append(block, strings.TrimRight(line, " "))
			continue
		}
		if len(block) > 1 && slices.ContainsFunc(block, laidOut.MatchString) {
			f.verbatim(block)
		} else if len(block) > 0 {
			f.paragraph(printable(strings.Join(block, " ")))
		}
		block = nil
	}
}

// expandTabs keeps columns aligned as they are on a terminal.
func expandTabs(text string) string {
	const tabWidth = 8
	var b strings.Builder
	column := 0
	for _, r := range text {
		switch r {
		case '\t':
			b.WriteString(strings.Repeat(" ", tabWidth-column%tabWidth))
			column = 0
			continue
		case '\n':
			column = -1
		}
		b.WriteRune(r)
		column++
	}
	return b.String()
}
