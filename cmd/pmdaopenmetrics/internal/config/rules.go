package config

import (
	"errors"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/naming"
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
	metadata        []rule[naming.Desc]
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

// Metric returns what to do with a sample name.
func (r *Rules) Metric(name string) (Action, error) { return firstMatch(r.metrics, name) }

// Label returns what to do with a label name.
func (r *Rules) Label(name string) (Action, error) { return firstMatch(r.labels, name) }

// Metadata returns the descriptor for a sample name, which is not Explicit if there is none.
func (r *Rules) Metadata(name string) (naming.Desc, error) { return firstMatch(r.metadata, name) }

// Accepts reports whether a sample name may change its shape and keep its name.
func (r *Rules) Accepts(name string) (bool, error) { return firstMatch(r.accepted, name) }

var actions = map[string]Action{"INCLUDE": Include, "EXCLUDE": Exclude, "OPTIONAL": Optional}

func (r *Rules) addFilter(line string) error {
	verb, line := expo.Word(line)
	subject, pattern := expo.Word(line)
	action, known := actions[strings.ToUpper(verb)]
	rules, inName := &r.labels, inLabelName
	if strings.EqualFold(subject, "METRIC") {
		rules, inName = &r.metrics, inMetricName
	} else if !strings.EqualFold(subject, "LABEL") {
		known = false
	}
	if !known {
		return errors.New("want INCLUDE, EXCLUDE or OPTIONAL and then METRIC or LABEL before the pattern")
	}
	matches, err := compile(pattern)
	if err != nil {
		return err
	}
	if action == Optional && rules == &r.metrics {
		*rules = append(*rules, rule[Action]{matches, Exclude})
		return warning{errors.New("OPTIONAL METRIC excludes the metric, as it does in the Python agent")}
	}
	*rules = append(*rules, rule[Action]{matches, action})
	return checkPattern(pattern, inName)
}

func (r *Rules) addMetadata(line string) error {
	if len(strings.Fields(line)) < 4 {
		return errors.New("want a pattern, a type, an instance domain, semantics and units")
	}
	pattern, fields := expo.Word(line)
	matches, err := compile(pattern)
	if err != nil {
		return err
	}
	desc, err := naming.ParseDesc(fields)
	r.metadata = append(r.metadata, rule[naming.Desc]{matches, desc})
	if err != nil {
		return warning{err}
	}
	return checkPattern(pattern, inMetricName)
}

func (r *Rules) addAccept(pattern string) error {
	if pattern == "" {
		return errors.New("want a pattern")
	}
	matches, err := compile(pattern)
	if err != nil {
		return err
	}
	r.accepted = append(r.accepted, rule[bool]{matches, true})
	return checkPattern(pattern, inMetricName)
}
