package view

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// A Filter selects values. Each part that is set must match.
type Filter struct {
	Names  []string // any of these names, subtrees or globs
	Text   string   // words that must all be in the name or the help, in any case
	Labels []string // all of these, each NAME or NAME=VALUE
}

// Validate returns an error for a part that could never match.
func (f Filter) Validate() error {
	for _, pattern := range f.Names {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is neither a metric's name nor a pattern such as 'web.*.bytes'", pattern)
		}
	}
	for _, label := range f.Labels {
		if name, _, _ := strings.Cut(label, "="); strings.TrimSpace(name) == "" {
			return fmt.Errorf("%q names no label: write NAME or NAME=VALUE", label)
		}
	}
	return nil
}

func nameMatches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	below, _ := path.Match(pattern+".*", name)
	return matched || below || ident.Within(name, strings.TrimSuffix(pattern, "."))
}

func (f Filter) matchesName(name string) bool {
	return len(f.Names) == 0 || slices.ContainsFunc(f.Names, func(pattern string) bool { return nameMatches(pattern, name) })
}

func (f Filter) matchesText(m Metric) bool {
	return len(missingWords(m.Name+"\n"+m.Help+"\n"+m.LongHelp, searchWords(f.Text))) == 0
}

func searchWords(query string) []string { return strings.Fields(strings.ToLower(query)) }

// missingWords returns those of the lower-case words that are not in text.
func missingWords(text string, words []string) (missing []string) {
	for _, word := range words {
		if !strings.Contains(strings.ToLower(text), word) {
			missing = append(missing, word)
		}
	}
	return missing
}

func (f Filter) matchesLabels(labels pcp.Labels) bool {
	for _, wanted := range f.Labels {
		name, value, hasValue := strings.Cut(wanted, "=")
		if !slices.ContainsFunc(labels, func(l pcp.Label) bool {
			return l.Name() == strings.TrimSpace(name) && (!hasValue || l.Text() == value)
		}) {
			return false
		}
	}
	return true
}
