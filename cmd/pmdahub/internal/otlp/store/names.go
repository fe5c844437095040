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
	first := *s.First()
	desc, known, _ := sv.process.Lookup(sv.place(sv.usualName(first), nil, nil))
	return desc.Type, known && desc.Sem == first.Sem && desc.Units == first.Units
}

// place keeps a name from being both a metric and a subtree, which no archive can hold.
// One that clients know stays as it is, so the result survives a restart.
func (sv *service) place(name string, metrics map[string]*claim, subtrees map[string]bool) string {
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

// A claim is a metric's wish for a name.
type claim struct {
	*engine.Desc
	usual string
	rank  int     // the lowest gets the name
	name  *string // where the result goes
}

// yields reports whether a metric is one that the hub adds to a histogram. The sender's own has its name.
func (c *claim) yields() bool { return c.Derived || c.Suffix == ".min" || c.Suffix == ".max" }

func (sv *service) claimOf(d *engine.Desc, name *string) *claim {
	c := &claim{Desc: d, usual: sv.usualName(*d), name: name}
	desc, known, _ := sv.process.Lookup(c.usual)
	for _, weakness := range []bool{!known || shape.Of(desc) != d.Shape(), c.yields(), d.Suffix != "", c.usual != d.Family+d.Suffix} {
		if c.rank *= 2; weakness {
			c.rank++
		}
	}
	return c
}

// Names implements [services.Receiver].
func (sv *service) Names(metrics []*engine.Desc) []string {
	names, claims := make([]string, len(metrics)), make([]*claim, len(metrics))
	subtrees, named := map[string]bool{}, make(map[string]*claim, len(metrics))
	for i, d := range metrics {
		if claims[i] = sv.claimOf(d, &names[i]); !claims[i].yields() {
			for parent := range ident.Parents(claims[i].usual) {
				subtrees[parent] = true
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b *claim) int { return a.rank - b.rank })
	for _, c := range claims {
		name := sv.place(c.usual, named, subtrees)
		switch rival := named[name]; {
		case rival == nil:
		case c.yields():
			continue
		case rival.Family+rival.Suffix != c.Family+c.Suffix:
			spare := *c.Desc
			spare.Spare = true
			name = spare.FirstName()
		}
		for named[name] != nil { // The instrument has another kind or unit too.
			name = shape.SecondName(name, c.Shape())
		}
		*c.name, named[name] = name, c
	}
	return names
}
