package expo

import (
	"bytes"
	"strings"

	"github.com/pmdago/pmda/internal/naming/promname"
)

// A Comment is a line such as "# TYPE up gauge".
type Comment struct {
	Keyword string // HELP, TYPE, PCP, PCP5, or the first word of any other comment
	Name    string
	Rest    string // with each run of white space made one space
}

// ParseComment reads a line that starts with #.
func ParseComment(line []byte) Comment {
	var c Comment
	keyword, rest := Word(UTF8(string(line[1:])))
	if strings.HasPrefix(rest, `"`) {
		c.Name, rest, _ = unquote(rest) // if unclosed, the comment names nothing
	} else {
		c.Name, rest = Word(rest)
	}
	c.Keyword, c.Rest = keyword, strings.Join(strings.Fields(rest), " ")
	return c
}

// Text returns Rest with its escapes decoded.
func (c Comment) Text() string { return unescaper.Replace(c.Rest) }

// A Family is what HELP and TYPE comments declare about a name.
type Family struct{ Type, Help string }

// Families holds the declarations of a document, by name.
type Families map[string]Family

// ParseFamilies finds the declarations among comments, a line each. The first of each kind counts.
func ParseFamilies(comments []byte) Families {
	families := Families{}
	for line := range bytes.Lines(comments) {
		c := ParseComment(line)
		switch f := families[c.Name]; {
		case c.Keyword == "HELP" && f.Help == "":
			families[c.Name] = Family{f.Type, c.Text()}
		case c.Keyword == "TYPE" && f.Type == "":
			families[c.Name] = Family{strings.ToLower(c.Rest), f.Help}
		}
	}
	return families
}

// Of returns the family of a sample name and the suffix that the sample adds
// to the family's name. An undeclared sample has the zero Family.
func (fs Families) Of(sample string) (f Family, suffix string) {
	own := fs[sample]
	if end := strings.LastIndexByte(sample, '_'); end > 0 && own.Type == "" {
		if f = fs[sample[:end]]; promname.HasSuffix(f.Type, sample[end:]) {
			if own.Help != "" {
				f.Help = own.Help
			}
			return f, sample[end:]
		}
	}
	return own, ""
}
