// Package promname turns the names, labels and types of Prometheus into PCP's
// names, labels, semantics and units, for the scraper and the bridges alike.
// Archives hold the results, so a rule that has been released cannot change.
package promname

import (
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
)

// Metric returns a sample's name below its prefix. Colons and dots separate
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
