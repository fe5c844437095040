package config

import (
	"cmp"
	"errors"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
)

// An Action is what a FILTER line does with the names that it matches.
type Action int

// The actions. A name that no line matches is included.
const (
	Include Action = iota
	Exclude
	Optional // for labels: keep, but not in instance names
)

// Rules are a source's FILTER, METADATA and ACCEPT lines. The first line that matches
// a name decides. The zero Rules include everything.
type Rules struct {
	metrics, labels []rule[Action]
	metadata        []rule[expo.Desc]
	accepted        []rule[bool]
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

// addRule adds a rule, and returns a warning if its pattern is unlikely to match. inName
// reports whether a character can be part of a name that is not in quotes.
func addRule[T any](rules *[]rule[T], pattern string, inName func(rune) bool, result T) error {
	matches, start, err := compile(pattern)
	if err != nil {
		return err
	}
	*rules = append(*rules, rule[T]{matches, result})
	if strings.ContainsFunc(start, func(r rune) bool { return !inName(r) }) {
		return warning{errNeverMatches}
	}
	return nil
}

var errNeverMatches = errors.New("the pattern can never match a name, unless the document has that name in quotes")

func inMetricName(r rune) bool { return expo.IsBareName(string(r)) }
func inLabelName(r rune) bool  { return r > ' ' && !strings.ContainsRune(`=,}"`, r) }

// Metric returns what to do with a sample name.
func (r *Rules) Metric(name string) (Action, error) { return firstMatch(r.metrics, name) }

// Label returns what to do with a label name.
func (r *Rules) Label(name string) (Action, error) { return firstMatch(r.labels, name) }

// Metadata returns the descriptor for a sample name, which is not Explicit if there is none.
func (r *Rules) Metadata(name string) (expo.Desc, error) { return firstMatch(r.metadata, name) }

// Accepts reports whether a sample name may change its shape and keep its name.
func (r *Rules) Accepts(name string) (bool, error) { return firstMatch(r.accepted, name) }

var actions = map[string]Action{"INCLUDE": Include, "EXCLUDE": Exclude, "OPTIONAL": Optional}

func (r *Rules) addFilter(line string) error {
	verb, line := expo.Word(line)
	subject, pattern := expo.Word(line)
	action, known := actions[strings.ToUpper(verb)]
	switch subject = strings.ToUpper(subject); {
	case known && subject == "LABEL":
		return addRule(&r.labels, pattern, inLabelName, action)
	case !known || subject != "METRIC":
		return errors.New("want INCLUDE, EXCLUDE or OPTIONAL and then METRIC or LABEL before the pattern")
	case action == Optional:
		err := addRule(&r.metrics, pattern, inMetricName, Exclude)
		return cmp.Or[error](err, warning{errors.New("OPTIONAL METRIC excludes the metric, as it does in the Python agent")})
	}
	return addRule(&r.metrics, pattern, inMetricName, action)
}

func (r *Rules) addMetadata(line string) error {
	if len(strings.Fields(line)) < 4 {
		return errors.New("want a pattern, a type, an instance domain, semantics and units")
	}
	pattern, fields := expo.Word(line)
	desc, problem := expo.ParseDesc(fields)
	if err := addRule(&r.metadata, pattern, inMetricName, desc); err != nil || problem == nil {
		return err
	}
	return warning{problem}
}

func (r *Rules) addAccept(pattern string) error {
	if pattern == "" {
		return errors.New("want a pattern")
	}
	return addRule(&r.accepted, pattern, inMetricName, true)
}
