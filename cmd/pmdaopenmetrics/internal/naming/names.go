// Package naming holds the scraper's own rules for instance names and for
// descriptors that a source states itself. Package promname has the rest.
package naming

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/naming/promname"
)

// Instance returns "key:value key:value" for sorted labels.
func Instance(labels []promname.Label) string {
	size := 0
	for _, l := range labels {
		size += len(l.Name) + len(l.Value) + 2
	}
	var b strings.Builder
	b.Grow(size)
	for i, l := range labels {
		if i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(l.Name)
		b.WriteByte(':')
		b.WriteString(l.Value)
	}
	return b.String()
}

// GivenInstance returns the name that a source which knows PCP has given to an instance:
// its instname label, or else its instance label. It is "" if both are empty or absent.
// The first of the two that is present, even if empty, is strongest.
func GivenInstance(labels []promname.Label) (name string, strongest *promname.Label) {
	for _, key := range [...]string{"instname", "instance"} {
		if i := slices.IndexFunc(labels, func(l promname.Label) bool { return l.Name == key }); i >= 0 {
			name, strongest = cmp.Or(name, labels[i].Value), cmp.Or(strongest, &labels[i])
		}
	}
	return name, strongest
}
