package labelset

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits in bytes on a label's value and on help text.
const (
	maxValue = 4 << 10
	maxHelp  = 16 << 10
)

// Shorten returns s, or if it is too long for a label's value, its start and a
// hash of the whole, so that different values stay different.
func Shorten(s string) string {
	if len(s) <= maxValue {
		return s
	}
	sum := sha256.Sum256([]byte(s))
	end := fmt.Sprintf("...%x", sum[:8])
	return cutText(s, maxValue-len(end)) + end
}

// CutHelp returns as much of a help text as is served.
func CutHelp(help string) string {
	if len(help) <= maxHelp {
		return help
	}
	return strings.Clone(cutText(help, maxHelp)) // so that the whole can be freed
}

// cutText returns at most limit bytes of s, which is longer, and no part of a character.
func cutText(s string, limit int) string {
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}
