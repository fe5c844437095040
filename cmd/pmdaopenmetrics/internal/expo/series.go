// Package expo parses the lines of Prometheus's text format and of OpenMetrics.
//
// Prometheus's own parsers stop at the first bad line, read every value as a
// float64 and refuse names with dots, all of which PCP's sources rely on;
// docs/openmetrics.md has the rules. This one takes a line at a time,
// so that callers can skip bad lines and recognize lines that they have seen before.
//
// Errors never quote the input, which may repeat the credentials of a request.
package expo

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/naming/promname"
)

// MaxName is the length of the longest metric name, in bytes.
const MaxName = 1024

var (
	errNoName       = errors.New("no metric name")
	errBadName      = errors.New("invalid character in the metric name")
	errLongName     = errors.New("metric name longer than 1024 bytes")
	errTwoNames     = errors.New("two metric names")
	errOpenQuote    = errors.New("no closing quote")
	errOpenBrace    = errors.New("no closing brace")
	errLabelName    = errors.New("invalid label name")
	errLabelValue   = errors.New(`no ="value" after a label name`)
	errComma        = errors.New("no comma between labels")
	errRepeatedName = errors.New("a label is repeated with another value")
)

// A Series is what a sample line says before its value.
type Series struct {
	Name   string
	Labels []promname.Label // sorted by name, with escapes decoded
}

// BareName returns the start of a sample line up to a blank or a brace. It is
// empty if the line has its name in quotes.
func BareName(line []byte) []byte {
	for i, c := range line {
		if c == '{' || isBlank(c) {
			return line[:i]
		}
	}
	return line
}

// GuessSeries returns the text of the series on a line that starts with the given BareName. It
// is right if [Series.Parse] has taken the same text from another line.
func GuessSeries(line, name []byte) []byte {
	if bytes.IndexByte(line[len(name):], '{') < 0 {
		return name
	}
	return line[:bytes.LastIndexByte(line, '}')+1]
}

// Parse sets s from a sample line, which has no white space in front, and returns the length
// of the series' text. It reuses s.Labels.
func (s *Series) Parse(line []byte) (length int, err error) {
	text := string(line)
	s.Name, s.Labels = text[:len(BareName(line))], s.Labels[:0]
	if !IsBareName(s.Name) || s.Name != "" && '0' <= s.Name[0] && s.Name[0] <= '9' {
		return 0, errBadName
	}
	rest := text[len(s.Name):]
	if inside, braces := strings.CutPrefix(skipBlanks(rest), "{"); braces {
		if rest, err = s.parseLabels(inside); err != nil && !strings.Contains(inside, "}") {
			err = errOpenBrace
		}
	}
	return len(text) - len(rest), cmp.Or(err, s.normalize())
}

// normalize sorts the labels, and checks what concerns the series as a whole.
func (s *Series) normalize() error {
	switch s.Name = UTF8(s.Name); {
	case s.Name == "":
		return errNoName
	case len(s.Name) > MaxName:
		return errLongName
	}
	slices.SortFunc(s.Labels, func(a, b promname.Label) int { return strings.Compare(a.Name, b.Name) })
	s.Labels = slices.Compact(s.Labels) // Some exporters repeat a label with the same value.
	for i := 1; i < len(s.Labels); i++ {
		if s.Labels[i].Name == s.Labels[i-1].Name {
			return errRepeatedName
		}
	}
	return nil
}

// parseLabels reads what follows the opening brace, and returns what follows the closing one.
func (s *Series) parseLabels(in string) (rest string, err error) {
	for in = skipBlanks(in); !strings.HasPrefix(in, "}"); in = skipBlanks(strings.TrimPrefix(in, ",")) {
		if in, err = s.parseItem(in); err != nil {
			return "", err
		}
		if in = skipBlanks(in); in == "" || in[0] != ',' && in[0] != '}' {
			return "", errComma
		}
	}
	return in[1:], nil
}

// parseItem reads one label, or the quoted name of the metric.
func (s *Series) parseItem(in string) (rest string, err error) {
	var name string
	quoted := strings.HasPrefix(in, `"`)
	if quoted {
		if name, in, err = unquote(in); err != nil {
			return "", err
		}
	} else if end := strings.IndexAny(in, "= \t,}\""); end > 0 {
		name, in = UTF8(in[:end]), in[end:]
	}
	in, equals := strings.CutPrefix(skipBlanks(in), "=")
	in = skipBlanks(in)
	switch {
	case quoted && !equals && s.Name != "":
		return "", errTwoNames
	case quoted && !equals:
		s.Name = name
		return in, nil
	case name == "":
		return "", errLabelName
	case !equals || !strings.HasPrefix(in, `"`):
		return "", errLabelValue
	}
	value, in, err := unquote(in)
	s.Labels = append(s.Labels, promname.Label{Name: name, Value: value})
	return in, err
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\"`, `"`)

// unquote reads the quoted string at the start of in. Unknown escapes stay as they are.
func unquote(in string) (value, rest string, err error) {
	escaped := false
	for i := 1; i < len(in); i++ {
		switch in[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if value = UTF8(in[1:i]); escaped {
				value = unescaper.Replace(value)
			}
			return value, in[i+1:], nil
		}
	}
	return "", "", errOpenQuote
}

// IsBareName reports whether name needs no quotes. Beyond the standards it allows
// dots and all that is not ASCII, as scripts written for PCP use them.
func IsBareName(name string) bool {
	for i := range len(name) {
		c := name[i]
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > ':') && c != '_' && c != '.' && c < 0x80 {
			return false
		}
	}
	return true
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func skipBlanks(s string) string {
	for s != "" && isBlank(s[0]) {
		s = s[1:]
	}
	return s
}
