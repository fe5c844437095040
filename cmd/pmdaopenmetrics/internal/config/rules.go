package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/dlclark/regexp2"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/text"
)

// An Action is what a FILTER line does with the names that it matches.
type Action int

// The actions. A name that no line matches is included.
const (
	Include Action = iota
	Exclude
	Optional // for labels: keep, but not in instance names
)

// Rules are a source's FILTER and METADATA lines. The first line that matches
// a name decides. The zero Rules include everything.
type Rules struct {
	metrics, labels []rule[Action]
	metadata        []rule[naming.Desc]
}

type rule[T any] struct {
	matches matcher
	result  T
}

func firstMatch[T any](rules []rule[T], name string) (result T, err error) {
	for _, r := range rules {
		if ok, err := r.matches(name); ok || err != nil {
			return r.result, err
		}
	}
	return result, nil
}

// Metric returns what to do with a sample name.
func (r *Rules) Metric(name string) (Action, error) { return firstMatch(r.metrics, name) }

// Label returns what to do with a label name.
func (r *Rules) Label(name string) (Action, error) { return firstMatch(r.labels, name) }

// Metadata returns the descriptor for a sample name, which is not Explicit if there is none.
func (r *Rules) Metadata(name string) (naming.Desc, error) { return firstMatch(r.metadata, name) }

var actions = map[string]Action{"INCLUDE": Include, "EXCLUDE": Exclude, "OPTIONAL": Optional}

func (r *Rules) addFilter(line string) error {
	verb, line := text.Word(line)
	subject, pattern := text.Word(line)
	action, known := actions[strings.ToUpper(verb)]
	rules := &r.labels
	if strings.EqualFold(subject, "METRIC") && action != Optional {
		rules = &r.metrics
	} else if !strings.EqualFold(subject, "LABEL") {
		known = false
	}
	if !known {
		return errors.New("want INCLUDE or EXCLUDE and then METRIC or LABEL, or OPTIONAL LABEL, before the pattern")
	}
	matches, err := compile(pattern)
	if err != nil {
		return err
	}
	*rules = append(*rules, rule[Action]{matches, action})
	return nil
}

func (r *Rules) addMetadata(line string) error {
	if len(strings.Fields(line)) < 4 {
		return errors.New("want a pattern, a type, an instance domain, semantics and units")
	}
	pattern, fields := text.Word(line)
	matches, err := compile(pattern)
	if err != nil {
		return err
	}
	desc, err := naming.ParseDesc(fields)
	r.metadata = append(r.metadata, rule[naming.Desc]{matches, desc})
	if err != nil {
		return warning{err}
	}
	return nil
}

// A matcher reports whether a pattern matches the start of a name.
type matcher func(name string) (bool, error)

// ErrSlowPattern reports a pattern that backtracks without end.
var ErrSlowPattern = errors.New("a FILTER or METADATA pattern took over a second to match one name")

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
