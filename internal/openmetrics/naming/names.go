// Package naming turns the names, labels and declarations of OpenMetrics into
// PCP's names, labels and descriptors.
package naming

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/ident"
	"github.com/pmdago/pmda/internal/openmetrics/expo"
	"github.com/pmdago/pmda/pcp"
)

// Metric returns a sample's name below its source. Colons and dots separate
// components; other characters that PCP does not allow become underscores.
func Metric(sample string) string {
	components := strings.Split(strings.ReplaceAll(sample, ":", "."), ".")
	for i, c := range components {
		if components[i] = strings.Map(allowed, c); c == "" {
			components[i] = "_"
		}
	}
	return letterFirst(strings.Join(components, "."))
}

// Fallback returns the name for a sample whose usual name clashes with
// another metric's. It has one component, and depends on nothing but sample.
func Fallback(sample string) string {
	h := fnv.New32a()
	h.Write([]byte(sample))
	return fmt.Sprintf("%s_%08x", letterFirst(strings.Map(allowed, sample)), h.Sum32())
}

func allowed(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

func letterFirst(name string) string {
	if name == "" || !ident.Valid(name[:1]) {
		return "x" + name
	}
	return name
}

// Instance returns "key:value key:value" for sorted labels.
func Instance(labels []expo.Label) string {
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
func GivenInstance(labels []expo.Label) (name string, ok bool) {
	for _, key := range [...]string{"instname", "instance"} {
		for _, l := range labels {
			if l.Name == key && l.Value != "" {
				return l.Value, true
			}
		}
	}
	return "", false
}

const maxLabelName = 254

// Labels returns PCP's form of a series' labels. A name that PCP does not
// allow is respelled, and then yields to any label that has that spelling.
func Labels(naming, optional []expo.Label) pcp.Labels {
	all := slices.Concat(naming, optional)
	out := make(pcp.Labels, 0, len(all))
	taken := func(name string) bool {
		return slices.ContainsFunc(all, func(l expo.Label) bool { return l.Name == name })
	}
	for i, l := range all {
		if !ident.Valid(l.Name) || len(l.Name) > maxLabelName {
			name := letterFirst(strings.Map(allowed, l.Name))
			if taken(name) || len(name) > maxLabelName {
				name = Fallback(l.Name)
				name = letterFirst(name[max(0, len(name)-maxLabelName+1):])
			}
			all[i].Name = name
		}
		label := pcp.NewLabel(all[i].Name, l.Value)
		if i >= len(naming) {
			label = label.Optional()
		}
		out = append(out, label)
	}
	return out
}
