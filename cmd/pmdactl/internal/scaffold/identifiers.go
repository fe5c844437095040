package scaffold

import (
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

// commonParent returns the longest name above all the metrics, or else the root of the first.
func commonParent(metrics []inventory.Metric) (parent string) {
	for parent = range ident.Parents(metrics[0].Name) {
		if !slices.ContainsFunc(metrics, func(m inventory.Metric) bool { return !strings.HasPrefix(m.Name, parent+".") }) {
			break
		}
	}
	return parent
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

// initialisms are the words that Go writes in capitals, and that are common in metrics' names.
var initialisms = strings.Fields("api cpu dns http id ip rpc sql tcp tls ttl udp uid url uuid vm")

func capitalized(word string) string {
	first := strings.IndexFunc(word+"_", func(r rune) bool { return r < 'a' })
	if !slices.Contains(initialisms, word[:first]) {
		first = 1
	}
	return strings.ToUpper(word[:first]) + word[first:]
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
