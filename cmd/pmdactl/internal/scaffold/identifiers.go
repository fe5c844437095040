package scaffold

import (
	"go/token"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

// shortName leaves out the root that all names share.
func (p *Port) shortName(name string) string { return strings.TrimPrefix(name, p.root+".") }

// sharedRoot returns the first component of the names, or "" if they differ in it.
func sharedRoot(metrics []inventory.Metric) (root string) {
	for i, m := range metrics {
		first, _, _ := strings.Cut(m.Name, ".")
		if i > 0 && first != root {
			return ""
		}
		root = first
	}
	return root
}

// mainSubtree returns the longest name at or above more than half of the metrics, which are sorted.
func mainSubtree(metrics []inventory.Metric) string {
	middle := metrics[len(metrics)/2].Name
	for _, name := range slices.Insert(slices.Collect(ident.Parents(middle)), 0, middle) {
		within := 0
		for _, m := range metrics {
			if ident.Within(m.Name, name) {
				within++
			}
		}
		if 2*within > len(metrics) {
			return name
		}
	}
	return ""
}

// camelCase makes an unexported identifier of some components of a metric's name.
func camelCase(name string) string {
	var id string
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '.' || r == '_' }) {
		if id == "" {
			id = strings.ToLower(word)
		} else {
			id += capitalized(word)
		}
	}
	if id == "" || id[0] <= '9' {
		return "metric" + id
	}
	return id
}

func capitalized(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

func fieldName(id string) string {
	if token.IsKeyword(id) {
		return id + "Value"
	}
	return id
}

// identifiers are those that one scope has taken.
type identifiers map[string]bool

// add takes id, or else id with a number.
func (taken identifiers) add(id string) string {
	unique := id
	for n := 2; taken[unique]; n++ {
		unique = id + strconv.Itoa(n)
	}
	taken[unique] = true
	return unique
}
