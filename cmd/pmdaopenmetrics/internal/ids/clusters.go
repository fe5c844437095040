// Package ids chooses the ids of sources and metrics in sequence, as PCP's Python agent
// does. The registry's catalogue keeps them: a metric's id with its descriptor, and a
// source's clusters in a note. The ids here have no domain.
package ids

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

const (
	// lastCluster is the last whose instance domains all have a serial.
	lastCluster = (pcp.MaxSerial - pcp.MaxCluster - 1) / python.Items

	maxClusters = 32
	// MaxNames is how many ids a source can have. It keeps one that invents names
	// without end from using up the clusters of the others.
	MaxNames = maxClusters * python.Items
)

var errNoCluster = errors.New("no cluster is free, as the sources that still exist have taken them")

// Options describes the agent whose ids are chosen.
type Options struct {
	Root    string
	Domain  int
	Catalog *catalog.Catalog
	Dir     *statedir.Dir
	Python  *python.Agent
	Log     *slog.Logger

	// Expire is how long a metric must have been gone before another may take its id.
	Expire time.Duration
}

// Clusters shares an agent's clusters among its sources. It is safe for concurrent use.
type Clusters struct {
	Options
	opened time.Time

	saving  sync.Mutex
	unsaved atomic.Bool

	mu         sync.Mutex // guards the fields below, and those of each sequence
	sequences  map[string]*sequence
	owners     [lastCluster + 1]*sequence
	configured map[string]bool
	knowsAll   bool
}

// A sequence is the ids of one source, which fill one cluster after another.
type sequence struct {
	source    string
	clusters  [maxClusters]int // 0 where it has none
	next      int              // the position to try first; it only rises, and is taken modulo MaxNames
	foundFull time.Time
}

// Open reads the clusters from the catalogue, or else from the file of earlier releases.
func Open(o Options) *Clusters {
	c := &Clusters{Options: o, opened: time.Now(), sequences: map[string]*sequence{}}
	for key, text := range o.Catalog.Notes() {
		if source, ok := strings.CutPrefix(key, "source "); ok {
			c.restore(c.sequence(source), strings.Fields(text))
		}
	}
	if len(c.sequences) == 0 {
		c.migrate()
	}
	// The Python agent's clusters win, as it may have run since we gave them out.
	for cluster, source := range o.Python.Sources[:min(len(o.Python.Sources), lastCluster+1)] {
		if cluster > 0 && source != "" && o.Catalog.Note(displacedKey(cluster)) != source {
			c.assign(c.sequence(source), 0, cluster)
		}
	}
	return c
}

// displacedKey names the note of the Python agent's source that has lost a cluster.
func displacedKey(cluster int) string { return "displaced " + strconv.Itoa(cluster) }

// restore reads a note, which has the next position and then the clusters.
func (c *Clusters) restore(q *sequence, words []string) {
	for i, word := range words[:min(len(words), 1+maxClusters)] {
		switch n, _ := strconv.Atoi(word); {
		case i == 0:
			q.next = max(n, 0)
		case 0 < n && n <= lastCluster && c.owners[n] == nil:
			q.clusters[i-1], c.owners[n] = n, q
		}
	}
}

// Save returns once a kill can no longer lose the ids given out so far. Calls that
// overlap share one write.
func (c *Clusters) Save() {
	c.unsaved.Store(true)
	c.Flush()
}

// Flush is Save if a source has been given a cluster, and otherwise does nothing.
func (c *Clusters) Flush() {
	c.saving.Lock()
	defer c.saving.Unlock()
	if c.unsaved.Swap(false) {
		c.Catalog.Commit()
	}
}

// SetConfigured says which sources exist now. When no cluster is free, any other
// source may lose its own, but only if those are known to be all.
func (c *Clusters) SetConfigured(names map[string]bool, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.configured, c.knowsAll = names, all
}

// The caller of each method below holds the lock.

func (c *Clusters) sequence(source string) *sequence {
	if c.sequences[source] == nil {
		c.sequences[source] = &sequence{source: source}
	}
	return c.sequences[source]
}

func (c *Clusters) note(q *sequence) {
	clusters := q.clusters[:]
	for len(clusters) > 0 && clusters[len(clusters)-1] == 0 {
		clusters = clusters[:len(clusters)-1]
	}
	text := ""
	if len(clusters) > 0 {
		text = fmt.Sprint(q.next, " ", strings.Trim(fmt.Sprint(clusters), "[]"))
	}
	c.Catalog.SetNote("source "+q.source, text)
}

// assign makes cluster that block of q, whoever has had it.
func (c *Clusters) assign(q *sequence, block, cluster int) {
	if old := c.owners[cluster]; old != nil {
		if old == q && q.clusters[block] == cluster {
			return
		}
		old.clusters[slices.Index(old.clusters[:], cluster)] = 0
		c.note(old)
	}
	c.owners[q.clusters[block]] = nil
	q.clusters[block], c.owners[cluster] = cluster, q
	c.note(q)
	c.unsaved.Store(true)
}

// cluster returns that block of q, and finds a cluster for it if need be.
func (c *Clusters) cluster(q *sequence, block int) (int, error) {
	if q.clusters[block] != 0 {
		return q.clusters[block], nil
	}
	cluster := c.free(block)
	if cluster == 0 {
		if cluster = c.abandoned(); cluster == 0 {
			return 0, errNoCluster
		}
		was := c.owners[cluster].source
		if c.Python.Has(was, cluster) {
			c.Catalog.SetNote(displacedKey(cluster), was)
		}
		c.Log.Warn("no cluster is free, so one is taken from a source that is gone; older archives have other metrics under its ids",
			"cluster", cluster, "was", was)
	}
	c.assign(q, block, cluster)
	return cluster, nil
}

// free returns a cluster that has no owner, or 0. First blocks count up, and the others down.
func (c *Clusters) free(block int) (highest int) {
	afterSources := 0
	for cluster := 1; cluster <= lastCluster; cluster++ {
		if q := c.owners[cluster]; q == nil {
			highest, afterSources = cluster, cmp.Or(afterSources, cluster)
		} else if q.clusters[0] == cluster {
			afterSources = 0
		}
	}
	if block == 0 {
		return cmp.Or(afterSources, highest)
	}
	return highest
}

// abandoned returns the lowest cluster of a source that is gone, or 0. Those in which we
// have served nothing come before the rest.
func (c *Clusters) abandoned() (served int) {
	for cluster, q := range c.owners {
		switch {
		case q == nil || !c.knowsAll || c.configured[q.source]:
		case q.next == 0:
			return cluster
		case served == 0:
			served = cluster
		}
	}
	return served
}
