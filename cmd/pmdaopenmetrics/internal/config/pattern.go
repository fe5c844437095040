package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/dlclark/regexp2"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// A matcher reports whether a pattern matches the start of a name.
type matcher func(name string) (bool, error)

// ErrSlowPattern reports a pattern that backtracks without end.
var ErrSlowPattern = errors.New("a pattern in the settings took over a second to match one name")

// compile prefers Go's engine, which takes linear time. Files written for the
// Python agent may also have lookarounds and backreferences.
func compile(pattern string) (matcher, error) {
	linear, err := regexp.Compile(pattern)
	if err == nil {
		return func(name string) (bool, error) {
			at := linear.FindStringIndex(name)
			return at != nil && at[0] == 0, nil
		}, nil
	}
	backtracking, secondErr := regexp2.Compile(pattern, regexp2.RE2)
	if secondErr != nil {
		if cause, ok := errors.AsType[*syntax.Error](err); ok {
			return nil, fmt.Errorf("invalid pattern: %s", cause.Code)
		}
		return nil, errors.New("invalid pattern")
	}
	backtracking.MatchTimeout = time.Second
	return func(name string) (bool, error) {
		m, err := backtracking.FindStringMatch(name)
		if err != nil {
			return false, ErrSlowPattern
		}
		return m != nil && m.Index == 0, nil
	}, nil
}

var (
	errNeverMatches = errors.New("the pattern can never match a name, unless the document has that name in quotes")
	errComment      = errors.New("the pattern runs to the end of the line, so a comment after it keeps it from matching; give the comment a line of its own")
)

// inMetricName and inLabelName report whether a character can be part of
// a name that is not in quotes.
func inMetricName(r rune) bool { return expo.IsBareName(string(r)) }
func inLabelName(r rune) bool  { return r > ' ' && !strings.ContainsRune(`=,}"`, r) }

// checkPattern returns a warning if a valid pattern ends in what looks like a comment,
// or starts with text that has a character which inName does not allow.
func checkPattern(pattern string, inName func(rune) bool) error {
	if trailingComment.MatchString(pattern) {
		return warning{errComment}
	}
	if linear, err := regexp.Compile(pattern); err == nil {
		if start, _ := linear.LiteralPrefix(); strings.ContainsFunc(start, func(r rune) bool { return !inName(r) }) {
			return warning{errNeverMatches}
		}
	}
	return nil
}
