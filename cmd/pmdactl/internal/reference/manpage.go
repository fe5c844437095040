package reference

import (
	"bytes"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
)

// ManPage returns the reference as a page of section 1, in roff and all ASCII.
func (r *Reference) ManPage() []byte {
	var m manPage
	command, date := view.OneLine(r.command()), ""
	if !r.Date.IsZero() {
		date = r.Date.UTC().Format(time.DateOnly)
	}
	fmt.Fprintf(&m, ".TH \"%s\" 1 \"%s\" \"%s\" \"Performance Co-Pilot\"\n",
		escapeRoff(strings.ToUpper(command)), date, escapeRoff(view.OneLine(command+" "+r.Version)))
	m.WriteString(".nh\n.ad l\n") // names are neither hyphenated nor spread out
	m.section("Name")
	fmt.Fprintf(&m, "%s \\- %s\n", escapeRoff(command), fillable(view.OneLine(r.summary())))
	m.section("Synopsis")
	fmt.Fprintf(&m, "\\fB%s\\fR", fillable(command))
	if len(r.flags) > 0 {
		m.WriteString(` [\fIflags\fR]`)
	}
	m.WriteString("\n")
	m.section("Description")
	r.writeBody(&m)
	m.section("See also")
	m.WriteString(".BR pmcd (1),\n.BR pminfo (1),\n.BR pmlogger (1)\n")
	return m.Bytes()
}

type manPage struct {
	bytes.Buffer
	separator string // the request that must come before the next block
	indented  bool   // blocks belong to an entry
}

func (m *manPage) section(title string) {
	fmt.Fprintf(m, ".SH \"%s\"\n", fillable(strings.ToUpper(title)))
	m.separator, m.indented = "", false
}

func (m *manPage) entry(name string) {
	fmt.Fprintf(m, ".TP 4\n\\fB%s\\fR\n", fillable(name))
	m.separator, m.indented = "", true
}

func (m *manPage) paragraph(text string) { m.block(lineStart(fillable(text)) + "\n") }

func (m *manPage) verbatim(lines []string) {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(lineStart(escapeRoff(line)) + "\n")
	}
	m.block(".nf\n" + text.String() + ".fi\n")
}

func (m *manPage) block(roff string) {
	m.WriteString(m.separator + roff)
	if m.separator = ".PP\n"; m.indented {
		m.separator = ".IP\n"
	}
}

// lineStart keeps a line from being read as a request.
func lineStart(roff string) string {
	if strings.HasPrefix(roff, ".") {
		return `\&` + roff
	}
	return roff
}

// roffNames spell the ASCII characters that roff would act on, or print as others.
var roffNames = map[rune]string{
	'\\': `\(rs`, '-': `\-`, '"': `\(dq`, '\'': `\(aq`, '`': `\(ga`, '^': `\(ha`, '~': `\(ti`,
}

func escapeRoff(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch name, special := roffNames[r]; {
		case special:
			b.WriteString(name)
		case r > unicode.MaxASCII:
			fmt.Fprintf(&b, `\[u%04X]`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// maxUnbroken is the most columns that a word may take without a place to break
// it. Roff warns of a word that is wider than the line.
const maxUnbroken = 48

// fillable is escapeRoff for text that roff fills.
func fillable(text string) string {
	var b strings.Builder
	width := 0
	for _, r := range text {
		switch {
		case r == ' ':
			width = 0
		case width >= maxUnbroken:
			b.WriteString(`\:`)
			width = 0
		}
		if width++; r > unicode.MaxASCII {
			width++ // it may take two columns
		}
		b.WriteString(escapeRoff(string(r)))
	}
	return b.String()
}
