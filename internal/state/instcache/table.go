package instcache

import (
	"slices"
	"sort"

	"github.com/pmdago/pmda/internal/state/hashindex"
)

// An entry is 32 bytes. What few instances have is in the table's sparse columns.
type entry struct {
	name     string
	id       int32
	stamp    uint32 // Unix time at which it was last known to be active
	holders  int32  // the cursors that hold it
	explicit bool   // the author chose the id, so it is not saved
	removed  bool   // in no index; the slot goes at the next compaction
	expected bool   // it was active in the last run, and has had no time to return
	ownKey   bool   // its name is its key
}

// A record is all that is saved of an instance.
type record struct {
	id    int32
	stamp uint32
	name  string
	alias string // the shown name, if the naming rule changed it
	key   string
}

// A table holds instances in order of arrival, and finds them by name, by the
// first word of the shown name, and by id.
type table struct {
	numbered bool
	verbatim bool
	entries  []entry
	aliases  column
	keys     column

	byName hashindex.Index
	byWord hashindex.Index // only the entries whose first shown word is not their whole name

	// While the ids ascend, a binary search finds them. After that byID does, which is nil until it is needed.
	shuffled bool
	byID     *hashindex.Index
}

// A column has a string for each slot. It takes no memory until one is set.
type column []string

func (c column) get(s slot) string {
	if int(s) < len(c) {
		return c[s]
	}
	return ""
}

func (c *column) set(s slot, v string) {
	if v != "" {
		*c = extend(*c, int(s)+1)
	}
	if int(s) < len(*c) {
		(*c)[s] = v
	}
}

// extend pads list with zeros to a length of at least n. It doubles the capacity,
// as append's smaller steps would leave four times as much garbage.
func extend[S ~[]E, E any](list S, n int) S {
	if n > cap(list) {
		list = append(make(S, 0, max(n, 2*len(list))), list...)
	}
	return list[:max(n, len(list))]
}

// reserve makes room for n entries in all.
func (t *table) reserve(n int) {
	t.entries = slices.Grow(t.entries, max(0, n-len(t.entries)))
	t.byName.Reserve(n)
}

func (t *table) findName(name string) slot {
	return t.byName.Find(hashString(name), func(s slot) bool { return t.entries[s].name == name })
}

func (t *table) findID(id int32) slot {
	if t.shuffled {
		return t.ids().Find(hashID(id), func(s slot) bool { return t.entries[s].id == id })
	}
	n := len(t.entries)
	if n == 0 || id > t.entries[n-1].id {
		return none
	}
	i := sort.Search(n, func(i int) bool { return t.entries[i].id >= id })
	if e := &t.entries[i]; e.id != id || e.removed {
		return none
	}
	return slot(i)
}

// insert adds an instance whose id and name are both free. It keeps the record's
// alias if that is free too, and otherwise applies the naming rule.
func (t *table) insert(r record) slot {
	s := t.insertUnnamed(r)
	t.show(s, r.alias)
	t.byName.Add(hashString(r.name), s)
	return s
}

// insertUnnamed adds an instance that can be found only by its id.
func (t *table) insertUnnamed(r record) slot {
	s := slot(len(t.entries))
	t.shuffled = t.shuffled || s > 0 && r.id <= t.entries[s-1].id
	t.entries = extend(t.entries, int(s)+1)
	t.entries[s] = entry{name: r.name, id: r.id, stamp: r.stamp, ownKey: r.key == r.name}
	if r.key != r.name {
		t.keys.set(s, r.key)
	}
	if t.byID != nil {
		t.byID.Add(hashID(r.id), s)
	}
	return s
}

func (t *table) ids() *hashindex.Index {
	if t.byID == nil {
		t.byID = new(hashindex.Index)
		for i := range t.entries {
			if e := &t.entries[i]; !e.removed {
				t.byID.Add(hashID(e.id), slot(i))
			}
		}
	}
	return t.byID
}

// unindex frees the id and the names of an entry.
func (t *table) unindex(s slot) {
	e := &t.entries[s]
	e.removed = true
	t.byName.Remove(hashString(e.name), s)
	if !t.numbered {
		t.byWord.Remove(hashString(firstWord(t.shown(s))), s)
	}
	if t.byID != nil {
		t.byID.Remove(hashID(e.id), s)
	}
}

func (t *table) key(s slot) string {
	if e := &t.entries[s]; e.ownKey {
		return e.name
	}
	return t.keys.get(s)
}

func (t *table) record(s slot) record {
	e := &t.entries[s]
	return record{id: e.id, stamp: e.stamp, name: e.name, alias: t.aliases.get(s), key: t.key(s)}
}

// compact drops the removed entries that no cursor holds, and gives back their
// memory. It returns where each slot went; a dropped one maps to its successor.
func (t *table) compact(dropped int) (moved []slot) {
	old := *t
	t.entries, t.aliases, t.keys = make([]entry, 0, len(old.entries)-dropped), nil, nil
	moved = make([]slot, len(old.entries))
	for i, e := range old.entries {
		s := slot(len(t.entries))
		if moved[i] = s; !e.removed || e.holders > 0 {
			t.entries = append(t.entries, e)
			t.aliases.set(s, old.aliases.get(slot(i)))
			t.keys.set(s, old.keys.get(slot(i)))
		}
	}
	t.byName.Remap(moved)
	t.byWord.Remap(moved)
	if t.byID != nil {
		t.byID.Remap(moved)
	}
	return moved
}
