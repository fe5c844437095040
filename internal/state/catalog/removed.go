package catalog

// Forget drops a metric that is not live, with its id and its descriptor.
func (c *Catalog) Forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.metrics.byName[name]; h != nil && h.state != live {
		c.metrics.forget(h)
		c.changed()
	}
}

// HasInDom reports whether an instance domain has a serial, or had it.
func (c *Catalog) HasInDom(serial int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.indoms.byNumber[uint32(serial)] != nil
}
