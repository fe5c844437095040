package otel

import (
	"cmp"

	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

// maxRemembered bounds a Converter's memory if a producer keeps making up names.
const maxRemembered = 100_000

// A Converter turns the streams of one process into metrics. It remembers
// enough that an instrument keeps its names while others come and go. The zero
// Converter is ready to use. It is not safe for concurrent use.
type Converter struct {
	names map[string]*nameHistory
}

// A nameHistory is what has been seen under one instrument name.
type nameHistory struct {
	owner        string            // the variant that came first
	descriptions map[string]string // the first of each variant in each scope
	shared       map[string]bool   // variants that have had several scopes
	summed       map[string]bool   // variants that have had a sum other than 0
}

// Write writes the metrics of streams, each with the given labels.
func (c *Converter) Write(w *engine.Writer, streams []Stream, labels pcp.Labels) {
	for _, f := range c.group(streams) {
		first, h := f.streams[0], c.names[f.streams[0].Name]
		m := first.shared(labels)
		m.Variant, m.Spare = f.variant, f.variant != h.owner
		for _, s := range f.streams {
			m.Help = max(m.Help, s.Description) // scopes come in no fixed order
			f.parts.merge(s.Parts)
		}
		f.shared = remember(&h.shared, f.variant, len(f.streams) > 1)
		f.parts.NonZeroSum = remember(&h.summed, f.variant, f.parts.NonZeroSum)
		f.write(w, m)
	}
}

// remember reports whether a fact about key holds now, or ever has.
func remember(facts *map[string]bool, key string, holds bool) bool {
	if holds && *facts == nil {
		*facts = map[string]bool{}
	}
	if holds {
		(*facts)[key] = true
	}
	return (*facts)[key]
}

// group returns the families of streams, in the order of their first streams.
func (c *Converter) group(streams []Stream) (families []*family) {
	if c.names == nil || len(c.names) > max(maxRemembered, 2*len(streams)) {
		c.names = map[string]*nameHistory{}
	}
	byKey := map[[2]string]*family{}
	for i := range streams {
		s := &streams[i]
		key := [2]string{s.Name, c.variantOf(s)}
		if byKey[key] == nil {
			byKey[key] = &family{variant: key[1]}
			families = append(families, byKey[key])
		}
		byKey[key].streams = append(byKey[key].streams, s)
	}
	return families
}

func (c *Converter) variantOf(s *Stream) string {
	variant, h := s.variant(), c.names[s.Name]
	if h == nil {
		h = &nameHistory{owner: variant, descriptions: map[string]string{}}
		c.names[s.Name] = h
	}
	// To an SDK, instruments that differ only in description are distinct.
	key := variant + " " + s.Scope.Key()
	if first, seen := h.descriptions[key]; !seen {
		h.descriptions[key] = s.Description
	} else if first != s.Description {
		return variant + " " + cmp.Or(s.Description, "undescribed")
	}
	return variant
}
