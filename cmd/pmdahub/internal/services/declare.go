package services

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/registry/shape"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// A declaration works out the view for one description of a process. It adds the
// metrics that the service lacks, and never changes those that it has.
type declaration struct {
	process    *Process
	service    *service
	candidates []candidate
	nameCounts map[string]int // how many of them have each name

	view     *view
	mappings map[mappingKey]*mapping
	inDoms   map[pcp.InDomID]*inDom // where the metrics of each of the process's domains have gone
	added    bool
	notices  []string
}

// bindAll reports false if the process has left.
func (d *declaration) bindAll() bool {
	s, t := d.service, d.service.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(s.processes, d.process) {
		return false
	}
	limits := t.opts.Limits.Service
	limits[quota.Names] = s.nameLimit()
	s.quota.SetLimits(limits)
	d.replaceForgotten()
	// Known names come first, so that a new metric joins the instance domain of its table.
	var needed quota.Amount
	for _, o := range d.candidates {
		m := s.byName[o.Name]
		if m == nil {
			needed[quota.Names] += 1 + len(o.Aliases)
			needed[quota.Text] += len(o.Name) + len(o.Help)
			continue
		}
		if m.used = time.Now(); m.inDom != nil && o.Desc.InDom != pcp.NullInDom {
			d.inDoms[o.Desc.InDom] = cmp.Or(d.inDoms[o.Desc.InDom], m.inDom)
		}
	}
	s.makeRoom(needed)
	over := 0
	var limit error
	for _, o := range d.candidates {
		if err := d.placeAllNames(o); err != nil {
			over, limit = over+1, cmp.Or(limit, fmt.Errorf("from %s on, as %w", o.Name, err))
		}
	}
	if over > 0 {
		if hidden := len(s.metrics) - len(d.view.bindings); hidden > 0 {
			limit = fmt.Errorf("%w; %d metrics that this process lacks count too, until they expire or root has the service forgotten", limit, hidden)
		}
		d.notices = slices.Insert(d.notices, 0, fmt.Sprintf("%d metrics are left out, %v", over, limit))
	}
	return true
}

// replaceForgotten removes the metrics that root has had forgotten, where they
// would keep a candidate from having its own name and shape.
func (d *declaration) replaceForgotten() {
	s := d.service
	if !slices.ContainsFunc(s.metrics, func(m *metric) bool { return m.state == replaceable }) {
		return
	}
	shapes, subtrees := map[string]shape.Shape{}, map[string]bool{}
	for _, o := range d.candidates {
		shapes[o.Name] = o.shape
		for parent := range ident.Parents(o.Name) {
			subtrees[parent] = true
		}
	}
	// A service that has used up its names gets them all back.
	full := len(s.byName)+len(d.candidates) > s.nameLimit()
	d.added = s.removeMetrics(func(m *metric) bool {
		return m.state == replaceable && slices.ContainsFunc(m.names, func(name string) bool {
			if wanted, ok := shapes[name]; ok {
				return wanted != shape.Of(m.desc)
			}
			for parent := range ident.Parents(name) {
				if _, ok := shapes[parent]; ok {
					return true
				}
			}
			return full || subtrees[name]
		})
	})
}

// placeAllNames binds each name of a candidate. Archives do not merge if a metric's
// aliases differ, so an alias that comes later is a metric of its own.
func (d *declaration) placeAllNames(o candidate) error {
	names := append([]string{o.Name}, o.Aliases...)
	for len(names) > 0 {
		m, err := d.place(o, names[0], names[1:])
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names[1:], func(name string) bool { return slices.Contains(m.names, name) })
	}
	return nil
}

// place binds a candidate to the metric that the rule for shapes gives one of its
// names. If that metric is new, it gets the aliases that are free.
func (d *declaration) place(o candidate, wanted string, aliases []string) (*metric, error) {
	s, name := d.service, wanted
	// No archive can hold a name both as a metric and as a subtree.
	for leaf := s.leafAbove(name); leaf != ""; leaf = s.leafAbove(name) {
		name = leaf + "_tree" + name[len(leaf):]
	}
	plan := shape.Place(func(name string) (pcp.Desc, bool) {
		if m := s.byName[name]; m != nil && d.mayBind(o, m) {
			return m.desc, true
		}
		return pcp.Desc{Type: pcp.TypeUnsupported}, !s.isFree(name) // Nothing fits that type.
	}, name, o.shape)

	m := s.byName[plan.Name]
	if m == nil {
		var err error
		if m, err = d.add(plan.Name, aliases, o); err != nil {
			return nil, err
		}
	}
	d.view.byOwnID[o.Desc.PMID] = d.bind(m, o)
	if plan.Plain != nil && d.process.who.Replica == "" {
		d.bind(s.byName[plan.Plain.Name], o)
	}

	switch change := plan.Change; {
	case change != nil && change.Was.Type != pcp.TypeUnsupported:
		change.Name, change.SecondName = s.prefix+change.Name, s.prefix+change.SecondName
		d.notify("%s: %v", shape.Message, change)
	case plan.Name != wanted:
		d.notify("%s clashes with a name that is or was served, so it is served as %s", s.prefix+wanted, s.prefix+plan.Name)
	}
	return m, nil
}

// mayBind reports whether a candidate can be bound to m, which is not so if m belongs
// to another candidate.
func (d *declaration) mayBind(o candidate, m *metric) bool {
	return d.view.bindings[m] == nil && (d.nameCounts[m.names[0]] == 0 || o.isCalled(m.names[0]))
}

// add makes a metric, with the id that the catalogue gives it.
func (d *declaration) add(name string, aliases []string, o candidate) (m *metric, err error) {
	s, desc := d.service, o.Desc
	size := quota.Amount{quota.Names: 1, quota.Text: len(name) + len(o.Help)}
	if err := s.quota.Take(size); err != nil {
		return nil, err
	}
	var instances *inDom
	if desc.InDom = pcp.NullInDom; o.shape.Instances {
		if instances, err = d.inDomFor(o); err == nil {
			desc.InDom = instances.id
		}
	}
	if err == nil {
		desc.PMID, err = s.catalog.Add(catalog.Metric{Name: name, Desc: desc})
	}
	if err != nil {
		s.quota.Release(size)
		return nil, err
	}
	m = s.addMetric([]string{name}, desc, instances)
	m.help, d.added = o.Help, true
	for _, alias := range aliases {
		if s.isFree(alias) && s.quota.Take(quota.Amount{quota.Names: 1, quota.Text: len(alias)}) == nil {
			m.names = append(m.names, alias)
			s.index(alias, m)
		}
	}
	return m, nil
}

// inDomFor returns the domain for a new metric. One that is made for it is known
// by the serial that the process uses, or as that of replicas' single values.
func (d *declaration) inDomFor(o candidate) (*inDom, error) {
	s, key := d.service, "replicas"
	if o.Desc.InDom != pcp.NullInDom {
		key = strconv.Itoa(o.Desc.InDom.Serial())
	}
	if known := cmp.Or(d.inDoms[o.Desc.InDom], s.inDoms[key]); known != nil {
		return known, nil
	}
	serial, err := s.catalog.AddInDom(key, 0, false)
	if err != nil {
		return nil, err
	}
	return s.addInDom(key, serial, o.inDom.Numbered && d.process.who.Replica == ""), nil
}

func (d *declaration) bind(m *metric, o candidate) *binding {
	b := &binding{metric: m, name: m.names[0], own: o.Desc, help: o.Help, labels: o.Labels, inDom: o.inDom, counting: o.Counting}
	// pmseries indexes a metric's own labels only if it has no instances, and otherwise its domain's.
	if m.inDom == nil && len(o.Labels) == 0 {
		b.labels = o.inDom.Labels
	} else if m.inDom == nil {
		b.labels = pmcd.MergeLabels(o.inDom.Labels, o.Labels)
	}
	if m.inDom != nil || o.Desc.InDom != pcp.NullInDom {
		key := mappingKey{o.Desc.InDom, m.inDom}
		if b.mapping = cmp.Or(d.mappings[key], d.process.mappings[key]); b.mapping == nil {
			b.mapping = &mapping{mappingKey: key, process: d.process}
		}
		d.mappings[key] = b.mapping
	}
	d.view.bindings[m], m.used = b, time.Now()
	b.joinHistogram(o)
	return b
}

// maxNotices bounds what a process is told at once, as each of its metrics may be at fault.
const maxNotices = 50

func (d *declaration) notify(format string, args ...any) {
	if len(d.notices) < maxNotices {
		d.notices = append(d.notices, fmt.Sprintf(format, args...))
	}
}
