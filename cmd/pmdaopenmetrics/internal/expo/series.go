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

// Cut splits a sample line, which has no white space in front, into the text
// of its series and the rest. It checks only quotes and braces.
func Cut(line []byte) (series, rest []byte, err error) {
	name := BareName(line)
	i := len(name)
	for i < len(line) && isBlank(line[i]) {
		i++
	}
	if i == len(line) || line[i] != '{' {
		return name, line[len(name):], nil
	}
	quoted := false
	for ; i < len(line); i++ {
		switch c := line[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '}' && !quoted:
			return line[:i+1], line[i+1:], nil
		}
	}
	if quoted {
		return nil, nil, errOpenQuote
	}
	return nil, nil, errOpenBrace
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

// GuessSeries is a quick Cut for a line that starts with the given BareName. It is right
// if its result is one that Cut has returned for another line.
func GuessSeries(line, name []byte) []byte {
	if bytes.IndexByte(line[len(name):], '{') < 0 {
		return name
	}
	return line[:bytes.LastIndexByte(line, '}')+1]
}

// Parse sets s from the text that Cut returned. It reuses s.Labels, and the
// strings in s share memory with series.
func (s *Series) Parse(series string) error {
	s.Name, s.Labels = series, s.Labels[:0]
	name, inside, braces := strings.Cut(series, "{")
	if braces {
		s.Name = strings.TrimRight(name, " \t")
	}
	if !IsBareName(s.Name) || s.Name != "" && '0' <= s.Name[0] && s.Name[0] <= '9' {
		return errBadName
	}
	if braces {
		if err := s.parseLabels(inside); err != nil {
			return err
		}
	}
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

// parseLabels reads what follows the opening brace.
func (s *Series) parseLabels(in string) (err error) {
	for {
		if in = skipBlanks(in); in == "}" {
			return nil
		}
		if in, err = s.parseItem(in); err != nil {
			return err
		}
		if in = skipBlanks(in); in == "}" {
			return nil
		}
		var comma bool
		if in, comma = strings.CutPrefix(in, ","); !comma {
			return errComma
		}
	}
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
