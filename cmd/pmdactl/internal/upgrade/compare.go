// Package upgrade compares the metrics of two versions of an agent, and writes
// the pmlogrewrite rules that let the archives of both be merged.
//
// PCP applies the rules in place, again and again, to archives of any age. So
// they name the form that a metric has now, not the step that led to it, and
// the rules file remembers every earlier form in its comments.
package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/check"
)

// Input is what a comparison starts from.
type Input struct {
	Old *check.Schema // nil if no version is installed
	New *check.Schema

	// Rules is the [Comparison.Rules] of the last upgrade, if there was one.
	Rules []byte
	// Shipped is a rules file that came with the new version. It is ignored if
	// it was made for another domain, whose numbers may be another agent's here.
	Shipped []byte
}

// A Kind says what a change means for archives.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Removed  Kind = "removed"
	Lossless Kind = "changed" // the rules carry old archives over
	Refused  Kind = "refused" // no rule can
)

// A Change is what happened to one metric.
type Change struct {
	Name string
	Kind Kind
	What string // such as "its type changed from uint32 to uint64"
	Why  string // why it is refused

	// Returns means that the metric goes back to a form that it had under these rules, as in a downgrade.
	Returns bool
	// Rounds means that the rules convert old archives even so, which rounds very large integers.
	Rounds bool
}

// A Comparison is the outcome of [Compare].
type Comparison struct {
	Changes []Change // sorted by name
	// Rules is the whole new rules file, or nil if none is needed. It is safe to
	// use even if changes are refused, as it leaves those values as they are.
	Rules []byte

	old, new version
}

// Compare classifies each difference between two versions of an agent.
func Compare(in Input) (*Comparison, error) {
	h, err := parseHistory(in.Rules)
	if err != nil {
		return nil, fmt.Errorf("the earlier rewrite rules: %w", err)
	}
	shipped, err := parseHistory(in.Shipped)
	if err != nil {
		return nil, fmt.Errorf("the new version's rewrite rules: %w", err)
	}
	earlier := map[string][]form{}
	for name, m := range h.metrics {
		earlier[name] = slices.Clone(m.Forms)
	}
	if shipped.domain == in.New.Domain {
		h.include(shipped)
	}
	c := new(Comparison)
	if c.new, err = newVersion(in.New); err != nil {
		return nil, fmt.Errorf("the new schema: %w", err)
	}
	if in.Old != nil {
		if c.old, err = newVersion(in.Old); err != nil {
			return nil, fmt.Errorf("the old schema: %w", err)
		}
		h.advance(c.old)
	}
	j := judge{history: h, before: h.latest(), rulesBefore: newRules(h)}
	h.advance(c.new)
	h.domain = in.New.Domain
	j.rules = newRules(h)

	for _, name := range slices.Sorted(maps.Keys(h.metrics)) {
		_, had := c.old[name]
		_, has := c.new[name]
		change := Change{Name: name}
		if has {
			change.What, change.Why = j.explain(name)
		}
		switch {
		case change.Why != "":
			was, is := j.before[name], c.new[name]
			change.Kind, change.Returns = Refused, slices.Contains(earlier[name], is)
			change.Rounds = was.rounds(is) && j.clash(name, was, is) == "" && j.missingRule(name, was, is) == ""
		case change.What != "":
			change.Kind = Lossless
		case had && !has:
			change.Kind, change.What = Removed, "it is gone"
		case has && !had && in.Old != nil:
			change.Kind, change.What = Added, "it is new"
		default:
			continue
		}
		c.Changes = append(c.Changes, change)
	}
	c.Rules = formatFile(h, j.rules)
	return c, nil
}

// A judge decides which changes the rules carry through.
type judge struct {
	*history            // with the new version in it
	before      version // the latest form of each metric until then, removed ones included
	rules       *rules
	rulesBefore *rules
}

// explain says how a metric of the new version differs from its last form, and
// why the rules cannot make up for that. Either is empty if there is nothing to say.
func (j *judge) explain(name string) (what, why string) {
	is := j.metrics[name].latest()
	was, known := j.before[name]
	if known {
		what = strings.Join(was.differences(is), "; ")
	}
	switch {
	case known && what == "":
		return "", ""
	case known:
		return what, cmp.Or(was.loss(is), j.clash(name, was, is), j.missingRule(name, was, is))
	}
	if why = j.clash(name, form{PMID: noPMID, InDom: noInDom}, is); why != "" {
		what = "it is new"
	}
	return what, why
}

// clash reports a number that the metric takes while archives use it for something else.
func (j *judge) clash(name string, was, is form) string {
	if holder := j.rules.idHolder[name]; holder != "" && was.PMID != is.PMID {
		return fmt.Sprintf("archives hold %s under the id %v", holder, is.PMID)
	}
	if to, moved := j.rulesBefore.indoms[is.InDom]; moved && was.InDom != is.InDom && was.InDom != to {
		return fmt.Sprintf("in archives, %v is the instance domain that is now %v", is.InDom, to)
	}
	return ""
}

// missingRule reports why a change that would lose nothing by itself has no rule.
func (j *judge) missingRule(name string, was, is form) string {
	if !j.rules.covers(name, is) {
		return "no rule can select it by its name"
	}
	if was.InDom != is.InDom && j.rules.indoms[was.InDom] != is.InDom {
		return "an instance domain can move only as a whole, to a number that no other has had, and its old number must stay unused"
	}
	if earlier, found := j.metrics[name].unscalable(); found && was.Units != is.Units {
		return fmt.Sprintf("an earlier version recorded it as %s in %s, which the same rule would damage", earlier.Type, earlier.Units)
	}
	return ""
}
