package engine

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/pmdago/pmda/internal/naming/promname"
)

// maxName leaves room for a prefix within the longest name that a Registry takes.
const maxName = 255

// usualName returns a metric's name below the prefix, if nothing is in its way.
func (id Identity) usualName() string {
	// Cutting or respelling would leave too little to tell such names apart.
	if len(id.name()) > maxName || strings.ContainsFunc(id.name(), func(r rune) bool { return r > unicode.MaxASCII }) {
		return id.spareName()
	}
	return promname.Metric(id.name())
}

// spareName returns the name of a metric that has had to give way.
func (id Identity) spareName() string {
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
		return d.Identity().spareName()
	}
	return d.Identity().usualName()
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
