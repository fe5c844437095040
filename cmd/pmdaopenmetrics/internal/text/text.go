// Package text reads text in the encodings in which people save it.
package text

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = '\ufeff'

// Normalize returns data with UTF-16 turned into UTF-8, and with line feeds if
// its lines end in carriage returns alone. It may modify data.
func Normalize(data []byte) []byte {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		data = fromUTF16(data[2:], binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		data = fromUTF16(data[2:], binary.BigEndian)
	}
	if bytes.IndexByte(data, '\n') < 0 {
		for i, c := range data {
			if c == '\r' {
				data[i] = '\n'
			}
		}
	}
	return data
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

// Trim removes white space and byte order marks from both ends of a line.
// Files that were joined with cat have marks in the middle.
func Trim(line []byte) []byte {
	return bytes.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == byteOrderMark })
}

// UTF8 returns s if it is valid UTF-8, and otherwise reads it as Latin-1.
func UTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return Latin1(s)
}

// Latin1 returns the text that has one character for each byte of s.
func Latin1(s string) string {
	var b strings.Builder
	for i := range len(s) {
		b.WriteRune(rune(s[i]))
	}
	return b.String()
}

// Word splits s after its first word, and drops the white space around both parts.
func Word(s string) (word, rest string) {
	s = strings.TrimSpace(s)
	if end := strings.IndexFunc(s, unicode.IsSpace); end >= 0 {
		return s[:end], strings.TrimSpace(s[end:])
	}
	return s, ""
}
