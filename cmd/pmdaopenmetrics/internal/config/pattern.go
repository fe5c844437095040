package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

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

// inMetricName and inLabelName report whether an ASCII character can be part of
// a name that is not in quotes.
func inMetricName(r rune) bool { return expo.IsBareName(string(r)) }
func inLabelName(r rune) bool  { return r > ' ' && !strings.ContainsRune(`=,}"`, r) }

// checkPattern returns a warning if a valid pattern cannot match a name whose
// characters inName allows, or if it ends in what looks like a comment.
func checkPattern(pattern string, inName func(rune) bool) error {
	if trailingComment.MatchString(pattern) {
		return warning{errComment}
	}
	if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
		if program, err := syntax.Compile(parsed.Simplify()); err == nil && !canMatch(program, inName) {
			return warning{errNeverMatches}
		}
	}
	return nil
}

// canMatch looks for a way through a program that takes only characters of names.
func canMatch(program *syntax.Prog, inName func(rune) bool) bool {
	type state struct {
		at           uint32
		begun, ended bool // whether a character was taken, and whether $ was passed
	}
	seen := map[state]bool{}
	for todo := []state{{at: uint32(program.Start)}}; len(todo) > 0; {
		s := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; seen[s] {
			continue
		}
		seen[s] = true
		inst := &program.Inst[s.at]
		next, possible := state{inst.Out, s.begun, s.ended}, true
		switch inst.Op {
		case syntax.InstMatch:
			possible = false
			if s.begun || !s.ended { // No name is empty.
				return true
			}
		case syntax.InstFail:
			possible = false
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, state{inst.Arg, s.begun, s.ended})
		case syntax.InstEmptyWidth:
			anchor := syntax.EmptyOp(inst.Arg)
			possible = !s.begun || anchor&(syntax.EmptyBeginText|syntax.EmptyBeginLine) == 0
			next.ended = s.ended || anchor&(syntax.EmptyEndText|syntax.EmptyEndLine) != 0
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			next.begun, possible = true, !s.ended && takesAny(inst, inName)
		case syntax.InstCapture, syntax.InstNop:
		}
		if possible {
			todo = append(todo, next)
		}
	}
	return false
}

// takesAny reports whether inst matches some character of names, which may hold
// any that is not ASCII.
func takesAny(inst *syntax.Inst, inName func(rune) bool) bool {
	for r := range rune(utf8.RuneSelf) {
		if inName(r) && inst.MatchRune(r) {
			return true
		}
	}
	return slices.ContainsFunc(inst.Rune, func(r rune) bool { return r >= utf8.RuneSelf })
}
