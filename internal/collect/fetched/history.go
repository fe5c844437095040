// Package fetched remembers which instances each client was given by its last
// fetch. A client asks for their names and labels afterwards, and by then other
// requests may have collected the table again, and found those rows gone.
package fetched

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

const (
	// keepFor is how long after its fetch a client can ask about rows that have gone.
	keepFor = time.Minute
	// justNow is how long after its fetch a client's listing needs no new collection.
	justNow = time.Second
	// maxClients bounds the memory, and the work of each collection.
	maxClients = 256
)

// A History covers one instance domain. The zero History is ready to use, and it
// is safe for concurrent use.
//
// While a single client fetches, it copies nothing. The list of instances is
// copied only when a collection is about to run on behalf of someone else.
type History struct {
	mu      sync.Mutex // guards the fields below, and those of each record
	records map[*client.Client]*record
	changes uint64             // counts the collections that changed the instances
	copied  *instcache.Listing // the instances since the last change, if they have been copied
}

// A record is the last fetch of one client.
type record struct {
	at        time.Time
	changes   uint64             // as of the fetch
	instances *instcache.Listing // as of the fetch; nil while they are still the current ones
	listed    bool               // the client has listed the instances since
	tables    []fetchedTable
}

type fetchedTable struct {
	table  *Table
	at     time.Time // zero once the client has listed the instances
	labels labelledRows
}

func (r *record) expired(c *client.Client) bool {
	return time.Since(r.at) > keepFor || c.Context().Err() != nil
}

// Preserve must precede anything that can remove instances. It keeps the current
// ones, which active returns, for every client but the one that is about to fetch.
func (h *History) Preserve(fetcher *client.Client, active func() *instcache.Listing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.records) == 0 || len(h.records) == 1 && h.records[fetcher] != nil {
		return
	}
	h.dropExpired()
	for c, r := range h.records {
		if c != fetcher && r.instances == nil {
			r.instances = h.copy(active)
		}
	}
}

func (h *History) copy(active func() *instcache.Listing) *instcache.Listing {
	if h.copied == nil {
		h.copied = active()
	}
	return h.copied
}

func (h *History) dropExpired() {
	if maps.DeleteFunc(h.records, func(c *client.Client, r *record) bool { return r.expired(c) }); len(h.records) == 0 {
		h.copied = nil
	}
}

// Changed records that instances were added or removed.
func (h *History) Changed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes++
	h.copied = nil
}

// Fetched records that c has been given the current rows of t.
func (h *History) Fetched(c *client.Client, t *Table) {
	labels := t.endFetch()
	if c == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record(c, fetchedTable{t, time.Now(), labels})
}

// Keep copies the rows of t that have just been fetched, which active returns. It returns
// the function that records that another client has been given them.
func (h *History) Keep(t *Table, active func() *instcache.Listing) (given func(*client.Client)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changes, instances, labels := h.changes, h.copy(active), t.kept
	return func(c *client.Client) {
		h.mu.Lock()
		defer h.mu.Unlock()
		r := h.record(c, fetchedTable{t, time.Now(), labels})
		r.changes, r.instances = changes, instances
	}
}

func (h *History) record(c *client.Client, t fetchedTable) *record {
	r := h.records[c]
	if r == nil {
		switch len(h.records) {
		case 0:
			h.records = map[*client.Client]*record{}
		case maxClients:
			byAge := func(a, b *client.Client) int { return h.records[a].at.Compare(h.records[b].at) }
			delete(h.records, slices.MinFunc(slices.Collect(maps.Keys(h.records)), byAge))
		}
		r = new(record)
		h.records[c] = r
	}
	r.at, r.changes, r.instances, r.listed = t.at, h.changes, nil, false
	r.tables = slices.DeleteFunc(r.tables, func(old fetchedTable) bool { return old.table == t.table || old.table.closed.Load() })
	r.tables = append(r.tables, t)
	return r
}

// find returns the record of c, unless it has none or that has expired.
func (h *History) find(c *client.Client) *record {
	if r := h.records[c]; r != nil && !r.expired(c) {
		return r
	}
	return nil
}

// Empty reports whether no client can still ask about anything in h.
func (h *History) Empty() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropExpired()
	return len(h.records) == 0
}

// JustFetched reports whether c fetched t a moment ago, and has not listed the
// instances since. Such a client wants the names that go with its values.
func (h *History) JustFetched(c *client.Client, t *Table) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.find(c)
	return r != nil && slices.ContainsFunc(r.tables, func(f fetchedTable) bool {
		return f.table == t && time.Since(f.at) < justNow
	})
}

// NoteListing records that c lists the instances. If this is its first listing since it
// fetched, and they have changed meanwhile, it returns those that c was given.
func (h *History) NoteListing(c *client.Client) (given *instcache.Listing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.find(c)
	if r == nil || r.listed {
		return nil
	}
	r.listed = true
	for i := range r.tables {
		r.tables[i].at = time.Time{}
	}
	if r.changes == h.changes {
		return nil
	}
	return r.instances
}

// Name returns the name of an instance that c was given, and that may have gone.
func (h *History) Name(c *client.Client, id int32) (name string, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.find(c); r != nil && r.changes != h.changes {
		return r.instances.Name(id)
	}
	return "", false
}

// GoneLabels returns the label sets that went with the last fetch of c, for the instances that
// are not present. There is one list for each table, if the instances have changed since or evenIfSame is set.
func (h *History) GoneLabels(c *client.Client, present iter.Seq[int32], evenIfSame bool) (lists [][]pcp.LabelSet) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.find(c)
	if r == nil || !evenIfSame && r.changes == h.changes {
		return nil
	}
	ids := slices.Sorted(present)
	for _, t := range r.tables {
		var sets []pcp.LabelSet
		for i, id := range t.labels.ids {
			if _, found := slices.BinarySearch(ids, id); !found {
				sets = append(sets, pcp.LabelSet{Instance: id, Labels: t.labels.texts[i].Labels()})
			}
		}
		lists = append(lists, sets)
	}
	return lists
}

// Has reports whether c has lately fetched from the instance domain.
func (h *History) Has(c *client.Client) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.find(c) != nil
}
