// Package naming holds the scraper's own rules for instance names and for
// descriptors that a source states itself. Package promname has the rest.
package naming

import (
	"strings"

	"github.com/pmdago/pmda/internal/promname"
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

// GivenInstance returns the name that a source which knows PCP has given to
// an instance: its instname label, or else its instance label.
func GivenInstance(labels []promname.Label) (name string, ok bool) {
	for _, key := range [...]string{"instname", "instance"} {
		for _, l := range labels {
			if l.Name == key && l.Value != "" {
				return l.Value, true
			}
		}
	}
	return "", false
}
