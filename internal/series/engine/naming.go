package engine

import (
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/registry/shape"
)

// A dataNaming is the Naming in which names and ids follow from the data alone.
type dataNaming struct {
	*Mirror
	moved map[Identity]bool // to their spare names, where they stay for as long as they exist
}

// A claim counts the metrics that want one name.
type claim struct{ all, verbatim int }

// Names has a metric give way to a subtree. Of several that want one name, all give way
// unless exactly one needed no respelling. A derived metric gives way to any other.
func (n *dataNaming) Names(metrics []*Desc) (names, usual []string) {
	claims, subtrees := map[string]claim{}, map[string]bool{}
	for _, d := range metrics {
		name := d.Identity().usualName()
		if names, usual = append(names, name), append(usual, d.FirstName()); d.Derived {
			continue
		}
		c := claims[name]
		if c.all++; name == d.Identity().name() {
			c.verbatim++
		}
		claims[name] = c
		for parent := range ident.Parents(name) {
			subtrees[parent] = true
		}
	}
	// No archive can hold a name both as a metric and as a subtree.
	belowMetric := func(name string) bool {
		for parent := range ident.Parents(name) {
			if _, served := n.reg.LastDesc(n.set.prefix + "." + parent); !subtrees[parent] && (claims[parent].all > 0 || served) {
				return true
			}
		}
		return false
	}
	old := n.moved
	n.moved = map[Identity]bool{}
	for i, d := range metrics {
		id, c := d.Identity(), claims[names[i]]
		wins := c.all == 1 || c.verbatim == 1 && names[i] == id.name()
		if d.Derived {
			wins = c.all == 0 && !belowMetric(names[i])
		}
		if !wins || subtrees[names[i]] || d.Spare || old[id] {
			names[i] = n.GiveWay(d)
		}
	}
	return names, usual
}

func (n *dataNaming) GiveWay(d *Desc) string {
	n.moved[d.Identity()] = true
	return d.Identity().spareName()
}

func (n *dataNaming) Plan(_ *Desc, name string, offered shape.Shape) shape.Plan {
	return shape.Place(n.reg.LastDesc, name, offered)
}

func (n *dataNaming) Register(d *Desc, t shape.Target, register RegisterFunc) error {
	m, err := d.Declaration(strings.TrimPrefix(t.Name, n.set.prefix+"."))
	if err != nil {
		n.log.Warn("labels left out", d.subject(), err)
	}
	return register(m, nil)
}
