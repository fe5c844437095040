package catalog

import (
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/state/statedir"
)

// A Group is the catalogues of the hub's services. Each has its own folder and
// names, and all draw on the numbers of one domain. None may pin a number.
type Group struct {
	domain          int
	mu              sync.Mutex
	metrics, indoms map[uint32]*holder
}

// NewGroup returns a group that has no catalogues yet.
func NewGroup(domain int) *Group {
	return &Group{domain: domain, metrics: map[uint32]*holder{}, indoms: map[uint32]*holder{}}
}

// Open is the package's Open for one service. Open all that are saved before adding to any.
func (g *Group) Open(dir *statedir.Dir, service string) *Catalog {
	c := newCatalog(dir, g.domain)
	c.mu = &g.mu
	c.metrics.byNumber, c.metrics.prefix = g.metrics, service+"."
	c.indoms.byNumber, c.indoms.prefix = g.indoms, service+"/"
	c.indoms.first, c.indoms.size = metricRange.first, metricRange.size
	if dir.Has(c.file) {
		c.load(c.file, c.parse)
	} else {
		c.load("service", c.migrateService)
	}
	return c
}

// migrateService reads the file that a service had before it had a catalogue.
// The file stays, so that the earlier hub can be installed again.
func (c *Catalog) migrateService(lines *statedir.Lines) {
	lines.Records("pmdago-service", 1, func(kind string, f *statedir.Fields) bool {
		switch kind {
		case "owner", "gone":
			c.notes[kind] = string(f.Word())
		case "indom", "numbered":
			c.parseInDom(f, kind)
		case "metric", "unlisted", "forgotten":
			desc, used, help, name := parseDesc(f, parseID(f)), f.Uint(), f.Quoted(), f.Quoted()
			m := &Metric{Name: name, Aliases: parseAliases(f), Desc: desc, Help: help}
			if kind != "metric" {
				if m.Used = time.Unix(int64(used), 0); used == 0 {
					m.Used = time.Now()
				}
			}
			if h := c.restoreMetric(f, m); h != nil && kind == "forgotten" {
				h.note = kind
			}
		default:
			return false
		}
		return true
	})
	c.changed()
}
