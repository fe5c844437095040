package ids

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/naming/promname"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// ErrTooMany reports a source that has used up its ids.
var ErrTooMany = errors.New("the source has had 32768 metric names within the time of --expire, which is the limit")

// The marks, which are the words in the catalogue's note on a metric.
const (
	FromPython = "python"   // the Python agent has served it, with this id
	Guessed    = "guessed"  // we have seen no sample of it, so its descriptor may be wrong
	Given      = "given"    // its instances have the names that its source gives them
	Numbered   = "numbered" // they have those names with their ids in front
)

// A Source chooses the ids of one source's metrics. It is safe for concurrent use.
type Source struct {
	*Clusters
	Name, Prefix string

	// Cluster is the source's own number, which its first 1024 metrics have.
	Cluster int

	samples []string       // the Python agent's, by item
	items   map[string]int // the reverse
}

// Source returns the ids of the named source.
func (c *Clusters) Source(name string) (_ *Source, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, q := &Source{Clusters: c, Name: name, Prefix: c.Root + "." + name, items: map[string]int{}}, c.sequence(name)
	if s.Cluster, err = c.cluster(q, 0); err == nil && c.Python.Has(name, s.Cluster) {
		s.samples, err = c.Python.Samples(s.Cluster)
	}
	for item, sample := range slices.Backward(s.samples) {
		s.items[sample] = item
	}
	return s, err
}

// HasMetrics reports whether the source has ever had one.
func (s *Source) HasMetrics() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.samples) > 0 || s.sequence(s.Name).next > 0
}

// Has reports whether the metric with a full name has a mark.
func (c *Clusters) Has(name, mark string) bool {
	return slices.Contains(strings.Fields(c.Catalog.MetricNote(name)), mark)
}

// SetMarks replaces the marks of a metric that the catalogue has.
func (c *Clusters) SetMarks(name string, marks ...string) {
	c.Catalog.SetMetricNote(name, strings.Join(marks, " "))
}

// Owns reports whether the id that a name last had is still good for it. It is not
// if its cluster has gone to another source, or the Python agent has since given it out.
func (s *Source) Owns(name string, id pcp.PMID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id.Cluster() > lastCluster || s.owners[id.Cluster()] == nil || s.owners[id.Cluster()].source != s.Name {
		return false
	}
	return !s.isPythons(id) || s.Has(name, FromPython) || name == s.Prefix+"."+promname.Metric(s.samples[id.Item()])
}

func (s *Source) isPythons(id pcp.PMID) bool {
	return id.Cluster() == s.Cluster && id.Item() < len(s.samples)
}

// PythonID returns the id that the Python agent gave to a sample name.
func (s *Source) PythonID(sample string) (pcp.PMID, bool) {
	item, ok := s.items[sample]
	return pcp.NewPMID(0, s.Cluster, item), ok
}

// InheritedID is PythonID for a sample that is to have a full name. The id stays with an
// earlier name of the sample, under which we have served it.
func (s *Source) InheritedID(sample, name string) (pcp.PMID, bool) {
	id, ok := s.PythonID(sample)
	holder, held := s.Catalog.Holder(id)
	return id, ok && (!held || holder.Name == name || !s.Has(holder.Name, FromPython) || s.Has(holder.Name, Guessed))
}

// Next returns the id for a new metric. When all are used, it takes one that has expired.
// Call Save once the metric is registered.
func (s *Source) Next(isDerived bool) (pcp.PMID, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.sequence(s.Name)
	// Derived metrics count down, and so leave samples the ids that the Python agent would give them.
	for item := python.Items - 1; isDerived && item >= max(q.next, len(s.samples)); item-- {
		id := pcp.NewPMID(0, s.Cluster, item)
		if _, held := s.Catalog.Holder(id); !held {
			return id, nil
		}
	}
	if time.Since(q.foundFull) < min(s.Expire, time.Minute) { // A search for each new name would be slow.
		return 0, ErrTooMany
	}
	for next := q.next; next < q.next+MaxNames; next++ {
		cluster, err := s.cluster(q, next%MaxNames/python.Items)
		if err != nil {
			return 0, err
		}
		if id := pcp.NewPMID(0, cluster, next%python.Items); s.available(id) {
			q.next = next + 1
			s.note(q)
			return id, nil
		}
	}
	q.foundFull = time.Now()
	return 0, ErrTooMany
}

func (s *Source) available(id pcp.PMID) bool {
	if s.isPythons(id) {
		return false
	}
	if holder, held := s.Catalog.Holder(id); !held || !ident.Within(holder.Name, s.Prefix) {
		return true
	}
	gone, retired := s.Catalog.Retired(id)
	if gone.Used.IsZero() { // Earlier releases kept no such time.
		gone.Used = s.opened
	}
	return retired && time.Since(gone.Used) >= s.Expire
}

// DescribePythons makes known the metrics that only the Python agent has served.
// A pmlogger that ran through the switch exits unless it finds each of its metrics
// with the descriptor that it had, even if the source is down.
func (s *Source) DescribePythons(rules *config.Rules) {
	for item := range s.samples {
		id := pcp.NewPMID(0, s.Cluster, item)
		if holder, held := s.Catalog.Holder(id); !held || !s.Owns(holder.Name, id) {
			name, desc := s.Python.Describe(id, s.Prefix, s.samples, rules)
			s.reserve(name, desc, FromPython, Guessed)
		}
	}
}

// reserve has a metric described but not listed, unless its name is known.
func (c *Clusters) reserve(name string, desc pcp.Desc, marks ...string) {
	if _, known := c.Catalog.Named(name); known || !ident.ValidDynamicPath(name) {
		return
	}
	if _, err := c.Catalog.Add(catalog.Metric{Name: name, Desc: desc, Pinned: true}); err != nil {
		return // A live metric has the id.
	}
	c.Catalog.Remove(name)
	c.SetMarks(name, marks...)
	if desc.InDom != pcp.NullInDom {
		if _, err := c.Catalog.AddInDom(name, desc.InDom.Serial(), true); err == nil {
			c.Catalog.RemoveInDom(name)
		}
	}
}
