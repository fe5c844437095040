package catalog

import "slices"

// HasInDom reports whether an instance domain has a serial, or had it.
func (c *Catalog) HasInDom(serial int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.indoms.byNumber[uint32(serial)] != nil
}

// FormerAlias returns the metric, live or not, that once had name as an alias.
func (c *Catalog) FormerAlias(name string) (Metric, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.metrics.byFormerAlias[name]; h != nil {
		return *h.metric, true
	}
	return Metric{}, false
}

// maxFormerAliases is how many aliases that it has lost one metric remembers.
const maxFormerAliases = 16

// describe replaces what is known of a metric, and remembers the aliases that it loses.
func (n *numbering) describe(h *holder, m *Metric) {
	if h.metric != nil {
		for _, alias := range h.metric.Aliases {
			if !slices.Contains(m.Aliases, alias) {
				n.addFormerAlias(h, alias)
			}
		}
	}
	h.metric = m
	n.dropFormerAlias(m.Name)
	for _, alias := range m.Aliases {
		n.dropFormerAlias(alias)
	}
}

func (n *numbering) addFormerAlias(h *holder, alias string) {
	n.dropFormerAlias(alias)
	if len(h.formerAliases) == maxFormerAliases {
		n.dropFormerAlias(h.formerAliases[0])
	}
	h.formerAliases, n.byFormerAlias[alias] = append(slices.Clip(h.formerAliases), alias), h
}

func (n *numbering) dropFormerAlias(alias string) {
	if h := n.byFormerAlias[alias]; h != nil {
		delete(n.byFormerAlias, alias)
		h.formerAliases = slices.DeleteFunc(slices.Clone(h.formerAliases), func(a string) bool { return a == alias })
	}
}
