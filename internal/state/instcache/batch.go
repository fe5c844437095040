package instcache

// BatchSize is the most names that [Cursor.AddBatch] takes.
const BatchSize = 64

// AddBatch calls Add for each name, but much more quickly if they are out of order.
// A name that Add would refuse gets a negative id, and is passed to refuse.
func (c *Cursor) AddBatch(names []string, ids []int32, refuse func(name string, err error)) {
	d := c.cache.lock()
	defer d.mu.Unlock()
	var slots [BatchSize]slot
	c.findAll(names, slots[:len(names)])
	for i, name := range names {
		var err error
		if id, ok := c.Next(name); ok {
			ids[i] = id
		} else if ids[i], err = c.addLocked(name, "", slots[i]); err != nil {
			ids[i] = -1
			refuse(name, err)
		}
	}
}

// findAll looks up the names. It takes each step for all of them before the next, so
// that the processor waits for the memory of many at once. It finds only rows
// of the last collection, and may miss a few of those.
func (c *Cursor) findAll(names []string, slots []slot) {
	d := c.cache.d
	var hashes [BatchSize]uint32
	for i, name := range names {
		hashes[i] = hashString(name)
	}
	d.byName.Guess(hashes[:len(names)], slots)
	var found [BatchSize]string
	for i, s := range slots {
		if s != none && c.place(s) > 0 {
			found[i] = c.order[c.place(s)-1].name
		}
	}
	for i, name := range names {
		if found[i] != name || name == "" {
			slots[i] = none
		}
	}
}
