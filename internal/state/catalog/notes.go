package catalog

import "maps"

// Note returns what the catalogue's owner has saved under a key, or "".
func (c *Catalog) Note(key string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.notes[key]
}

// Notes returns all notes by their keys.
func (c *Catalog) Notes() map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.notes)
}

// SetNote saves a text under a key. An empty text deletes the note.
func (c *Catalog) SetNote(key, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.notes[key] == text {
		return
	}
	if c.notes[key] = text; text == "" {
		delete(c.notes, key)
	}
	c.changed()
}

// MetricNote returns the note on a metric, live or not, or "".
func (c *Catalog) MetricNote(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.metrics.byName[name]; h != nil {
		return h.note
	}
	return ""
}

// SetMetricNote saves a text with a metric that has been added, for as long as it has its id.
func (c *Catalog) SetMetricNote(name, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.metrics.byName[name]; h != nil && h.note != text {
		h.note = text
		c.changed()
	}
}
