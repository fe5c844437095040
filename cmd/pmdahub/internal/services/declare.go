package services

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/pmdago/pmda/internal/protocol/ident"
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
	room     int                    // for names, as far as the owner's limit goes
	removed  map[pcp.PMID]bool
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
	d.replaceForgotten()
	d.room = t.opts.Limits.UserMetrics - t.usageOf(s.owner).metrics
	// Known names come first, so that a new metric joins the instance domain of its table.
	for _, o := range d.candidates {
		if m := s.byName[o.Name]; m != nil && m.inDom != nil && o.Desc.InDom != pcp.NullInDom {
			d.inDoms[o.Desc.InDom] = cmp.Or(d.inDoms[o.Desc.InDom], m.inDom)
		}
	}
	over := 0
	var limit error
	for _, o := range d.candidates {
		if err := d.placeAllNames(o); err != nil {
			over, limit = over+1, cmp.Or(limit, fmt.Errorf("from %s on, as %w", o.Name, err))
		}
	}
	if over > 0 {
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
	full := len(s.byName)+len(d.candidates) > s.limit
	d.added = s.removeMetrics(func(m *metric) bool {
		doomed := m.state == replaceable && slices.ContainsFunc(m.names, func(name string) bool {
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
		if doomed {
			d.removed[m.desc.PMID] = true
		}
		return doomed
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
	} else if m.rank >= s.limit {
		return nil, d.serviceIsFull()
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

func (d *declaration) serviceIsFull() error {
	return fmt.Errorf("the service has reached its limit of %d names", d.service.limit)
}

func (d *declaration) takeRoom() error {
	s := d.service
	switch {
	case len(s.byName) >= s.limit:
		return d.serviceIsFull()
	case d.room <= 0:
		return fmt.Errorf("its user's services have reached their limit of %d names", s.table.opts.Limits.UserMetrics)
	case len(s.table.metrics) >= maxIDs || len(s.table.inDoms) >= maxIDs:
		return errors.New("the hub has no ids left")
	}
	d.room--
	d.added = true
	return nil
}

// maxIDs is half of the automatic ids, so that a free one is always near.
const maxIDs = 1 << 20

// add makes a metric. Its id is a hash of its name unless that is taken, and so
// is the same on most hosts. The hub's own ids lie below all hashes.
func (d *declaration) add(name string, aliases []string, o candidate) (*metric, error) {
	if err := d.takeRoom(); err != nil {
		return nil, err
	}
	s, t, desc := d.service, d.service.table, o.Desc
	for text := s.name + "." + name; ; text += "+" {
		hashed := catalog.HashedID(text)
		desc.PMID = pcp.NewPMID(t.opts.Domain, hashed.Cluster(), hashed.Item())
		if t.metrics[desc.PMID] == nil && !d.removed[desc.PMID] {
			break
		}
	}
	var instances *inDom
	if o.shape.Instances {
		instances = d.inDomFor(o)
	}
	m := s.addMetric(name, desc, instances)
	for _, alias := range aliases {
		if s.isFree(alias) && d.takeRoom() == nil {
			s.addName(m, alias)
		}
	}
	return m, nil
}

// inDomFor returns the domain for a new metric. One that is made for it is known
// by the serial that the process uses, or as that of replicas' single values.
func (d *declaration) inDomFor(o candidate) *inDom {
	s, t := d.service, d.service.table
	key := "replicas"
	if o.Desc.InDom != pcp.NullInDom {
		key = strconv.Itoa(o.Desc.InDom.Serial())
	}
	if known := cmp.Or(d.inDoms[o.Desc.InDom], s.inDoms[key]); known != nil {
		return known
	}
	for text := s.name + "/" + key; ; text += "+" {
		hashed := catalog.HashedID(text)
		if id := pcp.NewInDomID(t.opts.Domain, hashed.Cluster()<<10|hashed.Item()); t.inDoms[id] == nil {
			return s.addInDom(key, id.Serial(), o.inDom.Numbered && d.process.who.Replica == "")
		}
	}
}

func (d *declaration) bind(m *metric, o candidate) *binding {
	b := &binding{metric: m, name: m.names[0], own: o.Desc, help: o.Help, labels: o.Labels, inDom: o.inDom}
	if m.inDom != nil || o.Desc.InDom != pcp.NullInDom {
		key := mappingKey{o.Desc.InDom, m.inDom}
		if b.mapping = cmp.Or(d.mappings[key], d.process.mappings[key]); b.mapping == nil {
			b.mapping = &mapping{mappingKey: key, process: d.process}
		}
		d.mappings[key] = b.mapping
	}
	d.view.bindings[m] = b
	return b
}

func (d *declaration) notify(format string, args ...any) {
	if len(d.notices) < maxTold {
		d.notices = append(d.notices, fmt.Sprintf(format, args...))
	}
}
