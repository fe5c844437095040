// Package naming holds the scraper's own rules for instance names and for
// descriptors that a source states itself. Package promname has the rest.
package naming

import (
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

// givingLabels are those with which a source that knows PCP names an instance, the stronger first.
var givingLabels = [...]string{"instname", "instance"}

// GivenInstance returns the name that a source has given to an instance: its
// instname label, or else its instance label. It is "" if both are empty or absent.
func GivenInstance(labels []promname.Label) string {
	for _, key := range givingLabels {
		if value, _ := valueOf(labels, key); value != "" {
			return value
		}
	}
	return ""
}

// PythonGivenInstance is GivenInstance as the Python agent has it, which takes
// an empty value for a name too.
func PythonGivenInstance(labels []promname.Label) (name string, given bool) {
	for _, key := range givingLabels {
		if name, given = valueOf(labels, key); given {
			break
		}
	}
	return name, given
}

func valueOf(labels []promname.Label, name string) (string, bool) {
	for _, l := range labels {
		if l.Name == name {
			return l.Value, true
		}
	}
	return "", false
}
