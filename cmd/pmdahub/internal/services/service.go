package services

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// A service is one name below the hub's root, with all that clients know of it.
type service struct {
	table  *Table
	name   string
	prefix string // of its metrics' full names, with the last dot
	dir    *statedir.Dir
	log    *ratelog.Log // of its own, so that one service cannot use up another's lines

	catalog *catalog.Catalog
	quota   *quota.Quota
	totals  *totals

	fetches, fetchNanos, faults, replyBytes atomic.Uint64

	// declaring is held from when metrics are added until they are saved and
	// shown. It comes before the table's lock.
	declaring sync.Mutex

	// The table's lock guards the fields below.
	owner     int
	user      *quota.Quota // that it counts against; nil while it is forgotten
	processes []*Process   // oldest first
	serving   []*Process   // replaced, never changed in place
	goneSince time.Time    // zero while a process serves
	planned   *plan        // while a fetch is planned
	lastFault string
	versions  pcp.Labels // of the processes that serve, or last did

	metrics  []*metric          // oldest first
	byName   map[string]*metric // without the prefix
	subtrees map[string]bool
	inDoms   map[string]*inDom
}

// A metric is a descriptor that clients have been given, or are about to be.
type metric struct {
	service *service
	desc    pcp.Desc
	inDom   *inDom // nil for a single value

	// The table's lock guards the fields below.
	names  []string // without the prefix
	state  metricState
	used   time.Time // when it was last listed, or fetched while unlisted
	help   string
	labels pcp.Labels
}

type metricState uint8

const (
	// An unsaved metric is hidden, because a kill could still lose its id.
	unsaved metricState = iota
	listed
	// An unlisted metric is described only to those who ask for it by name or
	// id. pmlogger exits if it cannot look up what it logs.
	unlisted
	// A replaceable metric is unlisted, and gives way to one of another shape.
	replaceable
)

// An inDom is an instance domain that clients have been given.
type inDom struct {
	service  *service
	key      string // what it was made for: see declaration.inDomFor
	id       pcp.InDomID
	numbered bool
	cache    *instcache.Cache

	// The table's lock guards the fields below.
	help   string
	labels pcp.Labels
}

func (s *service) servingNow() []*Process {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	return s.serving
}

// All that follows needs the table's lock.

func (t *Table) newService(name string) *service {
	s := &service{
		table: t, name: name, prefix: t.opts.Root + "." + name + ".", quota: t.quota.Share("the service "+name, t.opts.Limits.Service),
		dir: statedir.New(t.folderOf(name), t.opts.Logger), log: ratelog.New(t.opts.Logger), owner: noOwner, goneSince: time.Now(),
		byName: map[string]*metric{}, subtrees: map[string]bool{}, inDoms: map[string]*inDom{},
	}
	s.catalog, s.totals = t.catalogs.Open(s.dir, name), newTotals(s)
	instcache.SetQuota(s.dir, s.quota)
	s.dir.Attach()
	t.services[name] = s
	return s
}

// label is all that is known of a metric's labels until a process describes it.
func (s *service) label() pcp.Labels { return pcp.Labels{pcp.NewLabel(serviceLabel, s.name)} }

func (s *service) addInDom(key string, serial int, numbered bool) *inDom {
	domain := s.table.opts.Domain
	d := &inDom{
		service: s, key: key, labels: s.label(), id: pcp.NewInDomID(domain, serial), numbered: numbered,
		cache: instcache.New(s.dir, instcache.Options{Domain: domain, Serial: serial, Name: s.name + " " + key, Numbered: numbered}),
	}
	s.inDoms[key], s.table.inDoms[d.id] = d, d
	return d
}

func (s *service) addMetric(names []string, desc pcp.Desc, d *inDom) *metric {
	desc.PMID = pcp.NewPMID(s.table.opts.Domain, desc.PMID.Cluster(), desc.PMID.Item())
	if desc.InDom = pcp.NullInDom; d != nil {
		desc.InDom = d.id
	}
	m := &metric{service: s, desc: desc, inDom: d, names: names}
	if d == nil {
		m.labels = s.label()
	}
	s.metrics, s.table.metrics[desc.PMID] = append(s.metrics, m), m
	for _, name := range names {
		s.index(name, m)
	}
	return m
}

func (s *service) index(name string, m *metric) {
	s.byName[name] = m
	for parent := range ident.Parents(name) {
		s.subtrees[parent] = true
	}
}

// isFree reports whether name can be a new leaf.
func (s *service) isFree(name string) bool {
	return s.byName[name] == nil && !s.subtrees[name] && s.leafAbove(name) == ""
}

// leafAbove returns the metric's name that keeps name from being one, or "".
func (s *service) leafAbove(name string) string {
	for parent := range ident.Parents(name) {
		if s.byName[parent] != nil {
			return parent
		}
	}
	return ""
}

// removeMetrics removes those for which doomed holds, and reports whether there were any.
func (s *service) removeMetrics(doomed func(*metric) bool) bool {
	if !slices.ContainsFunc(s.metrics, doomed) {
		return false
	}
	all := s.metrics
	s.metrics, s.byName, s.subtrees = nil, map[string]*metric{}, map[string]bool{}
	for _, m := range all {
		if doomed(m) {
			delete(s.table.metrics, m.desc.PMID)
			s.catalog.Forget(m.names[0])
			s.quota.Release(m.size())
			continue
		}
		s.metrics = append(s.metrics, m)
		for _, name := range m.names {
			s.index(name, m)
		}
	}
	return true
}

// chooseServing picks the processes that serve: the latest that is ready and, if
// that is a replica, the latest of each other replica.
func (s *service) chooseServing() {
	defer s.totals.follow(s.processes)
	var serving []*Process
	replicas := map[string]bool{}
	for _, p := range slices.Backward(s.processes) {
		if replica := p.who.Replica; p.view != nil && !replicas[replica] && (replica != "" || len(serving) == 0) {
			if serving, replicas[replica] = append(serving, p), true; replica == "" {
				break
			}
		}
	}
	slices.Reverse(serving)
	if slices.Equal(serving, s.serving) {
		return
	}
	for _, p := range s.serving {
		p.serves = false
	}
	for _, p := range serving {
		p.serves = true
	}
	for _, p := range s.serving {
		if !p.serves {
			time.AfterFunc(instancesLinger, p.releaseInstances)
		}
	}
	if s.serving, s.goneSince = serving, (time.Time{}); len(serving) == 0 {
		s.goneSince = time.Now()
	} else {
		s.table.opts.LabelsChanged() // Those of instances may differ between processes.
	}
	s.saveGoneSince()
}

// relist lists what the serving processes have, with the help and labels of the
// latest. While none serves, the list stays as it is.
func (s *service) relist() {
	if len(s.serving) == 0 {
		return
	}
	s.versions = nil
	for _, p := range s.serving {
		s.versions = append(s.versions, slices.DeleteFunc(slices.Clone(p.view.labels), func(l pcp.Label) bool { return !isVersion(l) })...)
	}
	var names, labels, help bool // have changed
	for _, m := range s.metrics {
		b := s.latestBinding(m)
		switch {
		case b != nil:
			names, m.state = names || m.state != listed, listed
			help = s.setHelp(&m.help, b.help) || help
			labels, m.labels = labels || !slices.Equal(m.labels, b.labels), b.labels
			if d := m.inDom; d != nil {
				help = s.setHelp(&d.help, b.inDom.Help) || help
				labels, d.labels = labels || !slices.Equal(d.labels, b.inDom.Labels), b.inDom.Labels
			}
		case m.state == listed:
			names, m.state, m.used = true, unlisted, time.Now()
		}
	}
	if names {
		s.namesChanged()
	}
	if labels {
		s.table.opts.LabelsChanged()
	}
	if names || help {
		s.saveSoon()
	}
}

func (s *service) latestBinding(m *metric) *binding {
	for _, p := range slices.Backward(s.serving) {
		if b := p.view.bindings[m]; b != nil {
			return b
		}
	}
	return nil
}
