package expo

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// LineFeeds returns data with line feeds if its lines end in carriage returns alone.
func LineFeeds(data []byte) []byte {
	if bytes.IndexByte(data, '\n') >= 0 {
		return data
	}
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// Trim removes white space from both ends of a line. That includes the
// zero-width no-break space, which is left where files were joined with cat.
func Trim(line []byte) []byte {
	return bytes.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

// UTF8 returns s if it is valid UTF-8, and otherwise reads it as Latin-1, as the
// Python agent does. Instance names depend on that.
func UTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return Latin1(s)
}

// Latin1 returns the text that has one character for each byte of s.
func Latin1(s string) string {
	decoded, _ := charmap.ISO8859_1.NewDecoder().String(s) // Every byte is valid.
	return decoded
}

// Word splits s after its first word, and drops the white space around both parts.
func Word(s string) (word, rest string) {
	s = strings.TrimSpace(s)
	if end := strings.IndexFunc(s, unicode.IsSpace); end >= 0 {
		return s[:end], strings.TrimSpace(s[end:])
	}
	return s, ""
}
