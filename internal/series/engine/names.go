package engine

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

// maxName leaves room for a prefix within the longest name that a Registry takes.
const maxName = 255

// usualName returns a metric's name below the prefix, if nothing is in its way.
func (id identity) usualName() string {
	// Cutting or respelling would leave too little to tell such names apart.
	if len(id.name()) > maxName || strings.ContainsFunc(id.name(), func(r rune) bool { return r > unicode.MaxASCII }) {
		return id.spareName()
	}
	return promname.Metric(id.name())
}

// spareName returns the name of a metric that has had to give way.
func (id identity) spareName() string {
	text := id.name()
	if id.variant != "" {
		text += " " + id.variant
	}
	name := promname.Fallback(text)
	if len(name) > maxName {
		hash := name[strings.LastIndexByte(name, '_'):]
		name = name[:maxName-len(hash)] + hash
	}
	return name
}

// FirstName returns the name that a metric has until it gives way to another.
func (d *Desc) FirstName() string {
	if d.Spare {
		return d.identity().spareName()
	}
	return d.identity().usualName()
}

// compare orders metrics by rank and name, with those that are derived last.
func (d *Desc) compare(other *Desc) int {
	if d.Derived != other.Derived {
		if d.Derived {
			return 1
		}
		return -1
	}
	return cmp.Or(d.Rank-other.Rank, strings.Compare(d.Family+d.Suffix, other.Family+other.Suffix), strings.Compare(d.Variant, other.Variant))
}

// A Namer names metrics so that no two clash. The zero Namer is ready to use. It is
// not safe for concurrent use.
type Namer struct {
	moved map[identity]bool // to their spare names, where they stay for as long as they exist
}

// Names returns the name of each of metrics, which are all that there are now, whatever
// their order. wasServed reports whether a name is a metric's, or has been.
//
// A metric gives way to a subtree. Of several that want one name, all give way unless
// exactly one needed no respelling. A derived metric gives way to any other.
func (n *Namer) Names(metrics []*Desc, wasServed func(name string) bool) []string {
	names, claims, subtrees := make([]string, len(metrics)), map[string]claim{}, map[string]bool{}
	for i, d := range metrics {
		if names[i] = d.identity().usualName(); d.Derived {
			continue
		}
		c := claims[names[i]]
		if c.all++; names[i] == d.identity().name() {
			c.verbatim++
		}
		claims[names[i]] = c
		for parent := range ident.Parents(names[i]) {
			subtrees[parent] = true
		}
	}
	// No archive can hold a name both as a metric and as a subtree.
	belowMetric := func(name string) bool {
		for parent := range ident.Parents(name) {
			if !subtrees[parent] && (claims[parent].all > 0 || wasServed(parent)) {
				return true
			}
		}
		return false
	}
	old := n.moved
	n.moved = map[identity]bool{}
	for i, d := range metrics {
		id, c := d.identity(), claims[names[i]]
		wins := c.all == 1 || c.verbatim == 1 && names[i] == id.name()
		if d.Derived {
			wins = c.all == 0 && !belowMetric(names[i])
		}
		if !wins || subtrees[names[i]] || d.Spare || old[id] {
			names[i] = n.move(id)
		}
	}
	return names
}

// A claim counts the metrics that want one name.
type claim struct{ all, verbatim int }

func (n *Namer) move(id identity) (name string) {
	n.moved[id] = true
	return id.spareName()
}
