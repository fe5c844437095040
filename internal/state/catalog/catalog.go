// Package catalog gives metrics and instance domains numbers that last across
// restarts, and remembers the last run's metrics so that an agent can describe
// them while it starts. The ids here have no domain. docs/state.md describes
// the file.
package catalog

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// A Metric is what the catalogue keeps of a metric.
type Metric struct {
	Name    string
	Aliases []string
	Desc    pcp.Desc
	Help    string
	Pinned  bool // the author chose Desc.PMID

	// Used is when a metric that is out of use was last in use, or else zero.
	// Remove and Retire set it.
	Used time.Time
}

func (m *Metric) equal(o *Metric) bool {
	return m.Desc == o.Desc && m.Help == o.Help && m.Pinned == o.Pinned && m.Used.Equal(o.Used) && slices.Equal(m.Aliases, o.Aliases)
}

// A Catalog is safe for concurrent use.
type Catalog struct {
	dir      *statedir.Dir
	file     string
	readOnly bool

	saving sync.Mutex // held while the file is written; taken before mu

	mu      *sync.Mutex // guards the fields below; a Group's catalogues share it
	metrics numbering
	indoms  numbering
	notes   map[string]string
	dirty   bool // a save has been asked for and has not begun
}

// Open loads the catalogue of the agent with that domain number. Trouble with
// the file is logged, and leaves a catalogue that works.
func Open(dir *statedir.Dir, domain int) *Catalog {
	c := newCatalog(dir, domain)
	c.load(c.file, c.parse)
	return c
}

func newCatalog(dir *statedir.Dir, domain int) *Catalog {
	return &Catalog{
		dir: dir, file: fmt.Sprintf("%d.catalog", domain), mu: new(sync.Mutex),
		metrics: newNumbering(metricRange), indoms: newNumbering(serialRange), notes: map[string]string{},
	}
}

func (c *Catalog) load(file string, parse func(*statedir.Lines)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.dir.Read(file, parse) {
	case statedir.Untouchable:
		c.readOnly = true
	case statedir.Damaged:
		c.changed()
	case statedir.Sound:
	}
}

func (c *Catalog) changed() {
	if !c.dirty {
		c.dirty = true
		c.dir.Changed(c)
	}
}

// Add makes a metric live and returns its id. A pinned metric gets m.Desc.PMID,
// which a holder that is not live loses. Any other gets its saved id, or else
// the first free one from HashedID onwards. Adding a live name updates it.
func (c *Catalog) Add(m Metric) (pcp.PMID, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, returning := c.metrics.byName[m.Name].retiredMetric()
	h, changed, err := c.metrics.claim(m.Name, numberOf(m.Desc.PMID), m.Pinned)
	if err != nil {
		return pcp.NullPMID, fmt.Errorf("metric %s: %w", m.Name, err)
	}
	if m.Desc.PMID = pcp.PMID(h.number); m.Desc.InDom != pcp.NullInDom {
		m.Desc.InDom = pcp.NewInDomID(0, m.Desc.InDom.Serial())
	}
	if changed || returning || !h.metric.equal(&m) {
		m.Aliases = slices.Clone(m.Aliases)
		c.metrics.describe(h, &m)
		c.changed()
	}
	return m.Desc.PMID, nil
}

// Remove ends the life of a metric. It keeps its id and descriptor, until more
// than MaxRetired others have been removed after it.
func (c *Catalog) Remove(name string) { c.retire(&c.metrics, name, live) }

// Retire is Remove for an awaited metric that did not come back.
func (c *Catalog) Retire(name string) { c.retire(&c.metrics, name, awaited) }

func (c *Catalog) retire(n *numbering, name string, from state) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := n.byName[name]; h != nil && h.state == from {
		if n.retire(h) || h.metric != nil {
			c.changed()
		}
		if h.metric != nil {
			n.describe(h, &Metric{Name: name, Desc: h.metric.Desc, Used: time.Now()})
		}
	}
}

// Forget deletes all that is known of a metric. Its id is free after the next Commit.
func (c *Catalog) Forget(name string) { c.forget(&c.metrics, name) }

// ForgetInDom is Forget for an instance domain.
func (c *Catalog) ForgetInDom(name string) { c.forget(&c.indoms, name) }

func (c *Catalog) forget(n *numbering, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := n.byName[name]; h != nil {
		n.forget(h)
		n.reserve(h.number)
		c.changed()
	}
}

// Holder returns the metric, live or not, that has an id.
func (c *Catalog) Holder(id pcp.PMID) (Metric, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics.byNumber[uint32(id)].anyMetric()
}

// Named is Holder for a name.
func (c *Catalog) Named(name string) (Metric, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics.byName[name].anyMetric()
}

func (h *holder) anyMetric() (Metric, bool) {
	if h == nil || h.metric == nil {
		return Metric{}, false
	}
	return *h.metric, true
}

// Retired returns the name and descriptor of the removed metric that has an id.
func (c *Catalog) Retired(id pcp.PMID) (Metric, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics.byNumber[uint32(id)].retiredMetric()
}

// RetiredNamed is Retired for a name.
func (c *Catalog) RetiredNamed(name string) (Metric, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics.byName[name].retiredMetric()
}

func (h *holder) retiredMetric() (Metric, bool) {
	if h == nil || h.state != retired {
		return Metric{}, false
	}
	return *h.metric, true
}

// Awaited returns, oldest first, the metrics that were live when the last run saved
// and have been neither added nor retired since. Until then they stay in the
// file. The caller must not change their Aliases.
func (c *Catalog) Awaited() []Metric {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.metrics.awaited == 0 {
		return nil
	}
	list := make([]Metric, 0, c.metrics.awaited)
	for _, h := range sorted(c.metrics.snapshot()) {
		if h.state == awaited {
			list = append(list, *h.metric)
		}
	}
	return list
}

// AddInDom is Add for an instance domain, and returns its serial. Automatic
// serials run from 1<<21 to 1<<22-1.
func (c *Catalog) AddInDom(name string, serial int, pinned bool) (int, error) {
	if pinned && (serial < 0 || serial > maxNumber) {
		return 0, fmt.Errorf("instance domain %s: the serial %d is not between 0 and %d", name, serial, maxNumber)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h, changed, err := c.indoms.claim(name, uint32(serial), pinned)
	if err != nil {
		return 0, fmt.Errorf("instance domain %s: %w", name, err)
	}
	if changed {
		c.changed()
	}
	return int(h.number), nil
}

// An InDom is what the catalogue keeps of an instance domain.
type InDom struct {
	Name     string
	Serial   int
	Help     string
	Numbered bool
}

// DescribeInDom saves more about an instance domain that has been added.
func (c *Catalog) DescribeInDom(name, help string, numbered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.indoms.byName[name]; h != nil && (h.note != help || h.numbered != numbered) {
		h.note, h.numbered = help, numbered
		c.changed()
	}
}

// InDoms returns the instance domains, live or not, in no order.
func (c *Catalog) InDoms() (list []InDom) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.indoms.byName {
		list = append(list, InDom{h.name, int(h.number), h.note, h.numbered})
	}
	return list
}

// RemoveInDom is Remove for an instance domain.
func (c *Catalog) RemoveInDom(name string) { c.retire(&c.indoms, name, live) }

// HashedID returns the id that a metric gets unless another has it.
func HashedID(name string) pcp.PMID { return pcp.PMID(metricRange.hashed(name)) }

// HashedSerial returns the serial that an instance domain gets unless another has it.
func HashedSerial(name string) int { return int(serialRange.hashed(name)) }

func numberOf(id pcp.PMID) uint32 { return uint32(pcp.NewPMID(0, id.Cluster(), id.Item())) }
