package reference

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

// Markdown returns the reference in CommonMark, which GitHub shows the same way.
func (r *Reference) Markdown() []byte {
	var m markdown
	fmt.Fprintf(&m, "# %s\n", escapeMarkdown(view.OneLine(r.command()+" "+r.Version)))
	m.paragraph(view.OneLine(r.summary()))
	r.writeBody(&m)
	return m.Bytes()
}

type markdown struct{ bytes.Buffer }

func (m *markdown) section(title string)  { fmt.Fprintf(m, "\n## %s\n", escapeMarkdown(title)) }
func (m *markdown) entry(name string)     { fmt.Fprintf(m, "\n### %s\n", escapeMarkdown(name)) }
func (m *markdown) paragraph(text string) { fmt.Fprintf(m, "\n%s\n", escapeMarkdown(text)) }

func (m *markdown) verbatim(lines []string) {
	text, longest := strings.Join(lines, "\n"), 2
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(run))
	}
	fmt.Fprintf(m, "\n%stext\n%s\n%[1]s\n", strings.Repeat("`", longest+1), text)
}

var (
	// inlineMarkup matches what has a meaning anywhere in a line. It also matches
	// whole words with inner underscores, which have none and are common in names.
	inlineMarkup = regexp.MustCompile("[[:alnum:]]+(_[[:alnum:]]+)+|[\\\\`*_\\[\\]<>&|~#$]")

	// blockMarkup matches a start that would make a line a list or a rule.
	blockMarkup = regexp.MustCompile(`^([-+]|\d+[.)])( |$)|^-[- ]*$`)
)

// escapeMarkdown makes one line show as it is.
func escapeMarkdown(text string) string {
	text = inlineMarkup.ReplaceAllStringFunc(text, func(match string) string {
		if len(match) > 1 {
			return match
		}
		return `\` + match
	})
	if blockMarkup.MatchString(text) {
		at := strings.IndexAny(text, "-+.)")
		text = text[:at] + `\` + text[at:]
	}
	return text
}
