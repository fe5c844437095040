package store

import (
	"cmp"
	"slices"

	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

// usualName returns a metric's name below the service, if nothing is in its way.
func (sv *service) usualName(d engine.Desc) string {
	d.Family = cmp.Or(publish.Below(sv.name, d.Family), d.Family)
	return d.FirstName()
}

// servedType returns the type by which clients know the first metric of a new instrument.
func (sv *service) servedType(s *otel.Stream) (_ pcp.Type, known bool) {
	first := s.Describe(nil)[0]
	desc, known, _ := sv.process.Lookup(sv.place(sv.usualName(first), nil, nil))
	return desc.Type, known && desc.Sem == first.Sem && desc.Units == first.Units
}

// place keeps a name from being both a metric and a subtree, which no archive can hold.
// One that clients know stays as it is, so the result survives a restart.
func (sv *service) place(name string, metrics map[string]*metric, subtrees map[string]bool) string {
	for moved := true; moved; {
		moved = false
		for parent := range ident.Parents(name) {
			if _, isMetric, _ := sv.process.Lookup(parent); isMetric || metrics[parent] != nil {
				name, moved = parent+"_tree"+name[len(parent):], true
				break
			}
		}
	}
	for {
		if _, isMetric, isSubtree := sv.process.Lookup(name); isMetric || !isSubtree && !subtrees[name] {
			return name
		}
		name += ".value"
	}
}

// yields reports whether a metric is one that the hub adds to a histogram. The sender's own has its name.
func (m *metric) yields() bool { return m.Derived || m.Suffix == ".min" || m.Suffix == ".max" }

// A claim is a metric's wish for a name.
type claim struct {
	*metric
	usual string
	rank  int // the lowest gets the name
}

func (sv *service) claimOf(m *metric) claim {
	c := claim{metric: m, usual: sv.usualName(m.Desc)}
	desc, known, _ := sv.process.Lookup(c.usual)
	for _, weakness := range []bool{!known || shape.Of(desc) != m.Shape(), m.yields(), m.Suffix != "", c.usual != m.Family+m.Suffix} {
		if c.rank *= 2; weakness {
			c.rank++
		}
	}
	return c
}

// nameAll names metrics, which are all that the service has.
func (sv *service) nameAll(metrics []*metric) {
	claims, subtrees, named := make([]claim, len(metrics)), map[string]bool{}, make(map[string]*metric, len(metrics))
	for i, m := range metrics {
		if claims[i] = sv.claimOf(m); !m.yields() {
			for parent := range ident.Parents(claims[i].usual) {
				subtrees[parent] = true
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return a.rank - b.rank })
	for _, c := range claims {
		c.name = sv.place(c.usual, named, subtrees)
		switch rival := named[c.name]; {
		case rival == nil:
		case c.yields():
			c.name = ""
			continue
		case rival.Family+rival.Suffix != c.Family+c.Suffix:
			spare := c.Desc
			spare.Spare = true
			c.name = spare.FirstName()
		}
		for named[c.name] != nil { // The instrument has another kind or unit too.
			c.name = shape.SecondName(c.name, c.Shape())
		}
		named[c.name] = c.metric
	}
}
