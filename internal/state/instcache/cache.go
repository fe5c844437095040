// Package instcache gives the instances of one domain ids that last across
// restarts, and names that PCP's clients can tell apart.
//
// The ids are saved in the background, in the file format of the C library's
// pmdaCache. A journal beside that file takes each new id before any client can
// see it, and holds the names that the C format cannot. docs/state.md describes
// both files.
package instcache

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// DefaultExpire is how long an inactive instance keeps its id by default.
const DefaultExpire = 24 * time.Hour

// Options describes an instance domain.
type Options struct {
	Domain, Serial int
	// Name is what the log calls the domain.
	Name string
	// Expire is how long an inactive instance keeps its id. Zero means
	// DefaultExpire, and a negative time means forever.
	Expire time.Duration
	// Numbered shows each instance to clients as "ID name".
	Numbered bool
	// Verbatim shows names as they are, even if they share a first word.
	Verbatim bool
	// Seed gives ids to names that the saved state lacks, where the id is free.
	Seed []pcp.Instance
}

// An Entry is an instance that the cache knows.
type Entry struct {
	ID     int32
	Name   string // as the author gave it
	Shown  string // as clients see it
	Active bool   // some cursor holds it
	Given  bool   // the author chose its id
}

// A Cache holds the ids of one instance domain. It is safe for concurrent use.
type Cache struct {
	d       *domain
	options Options
	opened  sync.Once
	closed  bool // guarded by d.mu
}

// New returns the cache of a domain. It does no I/O: the files load on first use.
// Caches with the same directory, domain and serial share their ids.
func New(dir *statedir.Dir, o Options) *Cache {
	file := fmt.Sprintf("%d.%d", o.Domain, o.Serial)
	limiter := limiterOf(dir)
	shared := dir.Share(file, func() statedir.Saver { return newDomain(dir, file, limiter) })
	return &Cache{d: shared.(*domain), options: o}
}

// lock loads the files if need be, and locks the domain.
func (c *Cache) lock() *domain {
	c.opened.Do(c.open)
	c.d.mu.Lock()
	return c.d
}

func (c *Cache) open() {
	c.d.loaded.Do(func() { c.d.load(c.options) })
	c.d.mu.Lock()
	defer c.d.mu.Unlock()
	if !c.closed {
		c.d.configure(c.options)
	}
	c.options.Seed = nil
}

// Close closes the cache's cursors. Pending saves still happen.
func (c *Cache) Close() {
	d := c.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	for cursor := range d.cursors {
		if cursor.cache == c {
			cursor.close()
		}
	}
	if d.unlogged != none {
		d.changed()
	}
	d.dir.Release(d)
}

// A Listing is the instances that some cursor held at one moment, by ascending id. It
// shares their names with the cache, as it puts an id in front of one only on request.
type Listing struct {
	instances []pcp.Instance
	numbered  bool
}

// List returns the active instances.
func (c *Cache) List() *Listing {
	d := c.lock()
	l := &Listing{make([]pcp.Instance, 0, d.active), d.numbered}
	aliased := !d.numbered && len(d.aliases) > 0
	for i := range d.entries {
		if e := &d.entries[i]; e.holders > 0 && !e.removed {
			inst := pcp.Instance{ID: e.id, Name: e.name}
			if aliased {
				inst.Name = d.shown(slot(i))
			}
			l.instances = append(l.instances, inst)
		}
	}
	shuffled := d.shuffled
	d.mu.Unlock()
	d.logNewIDs()
	if shuffled {
		slices.SortFunc(l.instances, func(a, b pcp.Instance) int { return cmp.Compare(a.ID, b.ID) })
	}
	return l
}

// Shown returns the instances with the names that clients see. The caller must not change
// them. A nil Listing has none.
func (l *Listing) Shown() []pcp.Instance {
	if l == nil {
		return nil
	}
	if !l.numbered {
		return l.instances
	}
	shown := make([]pcp.Instance, len(l.instances))
	for i, inst := range l.instances {
		shown[i] = pcp.Instance{ID: inst.ID, Name: numberedName(inst.ID, inst.Name)}
	}
	return shown
}

// Encode returns the reply that lists the instances of Shown. It makes no string of a numbered name.
func (l *Listing) Encode(id pcp.InDomID) *pdu.Encoded {
	reply := pdu.Instances{InDom: id, Instances: l.instances}
	if l.numbered {
		reply.AppendName = appendNumbered
	}
	return pdu.Encode(&reply)
}

// Name returns the name that clients see for an id.
func (l *Listing) Name(id int32) (name string, found bool) {
	if l == nil {
		return "", false
	}
	i, found := slices.BinarySearchFunc(l.instances, id, func(inst pcp.Instance, id int32) int { return cmp.Compare(inst.ID, id) })
	if !found {
		return "", false
	}
	return (&Listing{l.instances[i : i+1], l.numbered}).Shown()[0].Name, true
}

// Active returns the instances that some cursor holds, by ascending id and with
// the names that clients see.
func (c *Cache) Active() []pcp.Instance { return c.List().Shown() }

// Version returns a number that changes whenever the result of Active may.
func (c *Cache) Version() uint64 {
	d := c.lock()
	defer d.mu.Unlock()
	return d.activeChanges
}

// ByID returns the instance with an id, active or not.
func (c *Cache) ByID(id int32) (Entry, bool) {
	d := c.lock()
	defer d.logNewIDs()
	defer d.mu.Unlock()
	return d.describe(d.findID(id))
}

// ByName returns the instance, active or not, whose shown name is query or has
// query as its first word. Failing that, it looks for the author's exact name.
func (c *Cache) ByName(query string) (Entry, bool) {
	d := c.lock()
	defer d.logNewIDs()
	defer d.mu.Unlock()
	word := firstWord(query)
	s := d.findWord(word)
	if s == none || word != query && d.shown(s) != query {
		s = d.findName(query)
	}
	return d.describe(s)
}

// Knows reports whether an instance, active or not, has exactly that author's name.
func (c *Cache) Knows(name string) bool {
	d := c.lock()
	defer d.mu.Unlock()
	return d.findName(name) != none
}

func (d *domain) describe(s slot) (Entry, bool) {
	if s == none {
		return Entry{}, false
	}
	e := &d.entries[s]
	return Entry{ID: e.id, Name: e.name, Shown: d.shown(s), Active: e.holders > 0, Given: e.explicit}, true
}
