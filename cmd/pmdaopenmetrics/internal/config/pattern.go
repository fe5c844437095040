package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"time"

	"github.com/dlclark/regexp2"
)

// A matcher reports whether a pattern matches the start of a name.
type matcher func(name string) (bool, error)

// ErrSlowPattern reports a pattern that backtracks without end.
var ErrSlowPattern = errors.New("a pattern in the settings took over a second to match one name")

// compile prefers Go's engine, which takes linear time. Files written for the
// Python agent may also have lookarounds and backreferences. All matches begin with start.
func compile(pattern string) (_ matcher, start string, err error) {
	linear, err := regexp.Compile(pattern)
	if err == nil {
		start, _ = linear.LiteralPrefix()
		return func(name string) (bool, error) {
			at := linear.FindStringIndex(name)
			return at != nil && at[0] == 0, nil
		}, start, nil
	}
	backtracking, secondErr := regexp2.Compile(pattern, regexp2.RE2)
	if secondErr != nil {
		if cause, ok := errors.AsType[*syntax.Error](err); ok {
			return nil, "", fmt.Errorf("invalid pattern: %s", cause.Code)
		}
		return nil, "", errors.New("invalid pattern")
	}
	backtracking.MatchTimeout = time.Second
	return func(name string) (bool, error) {
		m, err := backtracking.FindStringMatch(name)
		if err != nil {
			return false, ErrSlowPattern
		}
		return m != nil && m.Index == 0, nil
	}, start, nil
}
