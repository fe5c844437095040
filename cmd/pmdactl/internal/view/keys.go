package view

import (
	"strings"
	"unicode/utf8"
)

// A key is a character, or one of the negative constants.
type key rune

const (
	keyUp key = -iota - 1
	keyDown
	keyLeft
	keyRight
	keyPageUp
	keyPageDown
	keyHome
	keyEnd
	keyEscape
	keyEnter
	keyBackspace
	keyInterrupt
)

var specialKeys = map[string]key{
	"\x1b[A": keyUp, "\x1bOA": keyUp, "\x1b[B": keyDown, "\x1bOB": keyDown,
	"\x1b[D": keyLeft, "\x1bOD": keyLeft, "\x1b[C": keyRight, "\x1bOC": keyRight,
	"\x1b[5~": keyPageUp, "\x1b[6~": keyPageDown,
	"\x1b[H": keyHome, "\x1bOH": keyHome, "\x1b[1~": keyHome,
	"\x1b[F": keyEnd, "\x1bOF": keyEnd, "\x1b[4~": keyEnd,
	"\x1b": keyEscape, "\r": keyEnter, "\n": keyEnter, "\x7f": keyBackspace, "\b": keyBackspace,
	"\x03": keyInterrupt, "\x04": keyInterrupt,
}

// parseKeys splits what one read from a terminal gave. It skips the sequences
// that it does not know.
func parseKeys(input string) []key {
	var keys []key
	for input != "" {
		r, size := utf8.DecodeRuneInString(input)
		if strings.HasPrefix(input, "\x1b[") || strings.HasPrefix(input, "\x1bO") {
			size = len(input)
			if final := strings.IndexFunc(input[2:], func(r rune) bool { return '@' <= r && r <= '~' }); final >= 0 {
				size = 2 + final + 1
			}
		}
		if k, special := specialKeys[input[:size]]; special {
			keys = append(keys, k)
		} else if r >= ' ' {
			keys = append(keys, key(r))
		}
		input = input[size:]
	}
	return keys
}
