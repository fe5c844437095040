package services

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

func (t *Table) inDom(id pcp.InDomID) (d *inDom, serving []*Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d = t.inDoms[id]; d == nil {
		return nil, nil
	}
	return d, d.service.serving
}

// eachMapping calls f, with the process's lock, for each mapping into d. It returns
// which of the processes succeeded in time.
func eachMapping(call Call, d *inDom, serving []*Process, f func(call Call, process int, mapping *mapping) error) []bool {
	succeeded := make([]bool, len(serving))
	sideBySide(len(serving), func(i int) {
		succeeded[i] = nil == serving[i].ask(call, func(call Call) error {
			for key, mapping := range serving[i].mappings {
				if key.to == d {
					if err := f(call, i, mapping); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
	return succeeded
}

// Instances answers a query. A known domain never fails to be listed, because that
// would end pmlogger: a process that does not answer keeps its last instances.
// One that has gone can still be looked up, for a pmlogger that starts meanwhile.
func (t *Table) Instances(call Call, q pcp.InstanceQuery) ([]pcp.Instance, error) {
	d, serving := t.inDom(q.InDom)
	if d == nil {
		return nil, pcp.ErrInDom
	}
	if found := lookUp(d.cache, q); found != nil {
		return found, nil
	}
	eachMapping(call, d, serving, func(call Call, _ int, f *mapping) error {
		justFetched := q.All() && f.listedFor != nil && f.listedFor == call.Client && time.Since(f.listedAt) < recent
		if f.listedFor = nil; justFetched {
			return nil
		}
		return f.list(call)
	})
	if q.All() {
		t.programOf(call.Client).noteListing(d.id)
		return t.withHeld(d, d.cache.Active()), nil
	}
	return lookUp(d.cache, q), nil
}

// withHeld adds the instances that have only a held total to a domain's active ones.
func (t *Table) withHeld(d *inDom, list []pcp.Instance) []pcp.Instance {
	t.mu.Lock()
	metrics := slices.DeleteFunc(slices.Clone(d.service.metrics), func(m *metric) bool { return m.inDom != d || len(d.service.serving) == 0 })
	t.mu.Unlock()
	active := len(list)
	for _, m := range metrics {
		for id := range d.service.totals.held(m, true) {
			if entry, known := d.cache.ByID(id); known && !entry.Active {
				list = append(list, pcp.Instance{ID: id, Name: entry.Shown})
			}
		}
	}
	if len(list) > active {
		slices.SortFunc(list, func(a, b pcp.Instance) int { return cmp.Compare(a.ID, b.ID) })
	}
	return slices.Compact(list)
}

func lookUp(cache *instcache.Cache, q pcp.InstanceQuery) []pcp.Instance {
	var entry instcache.Entry
	found := false
	if q.Name != "" {
		entry, found = cache.ByName(q.Name)
	} else if !q.All() {
		entry, found = cache.ByID(q.ID)
	}
	switch {
	case !found:
		return nil
	case q.Name != "" && q.Name == entry.Name:
		return []pcp.Instance{{ID: entry.ID, Name: entry.Name}}
	}
	return []pcp.Instance{{ID: entry.ID, Name: entry.Shown}}
}

// instanceLabels leaves out the instances of a process that fails.
func (t *Table) instanceLabels(call Call, id pcp.InDomID) (sets []pcp.LabelSet) {
	d, serving := t.inDom(id)
	byProcess := make([][]pcp.LabelSet, len(serving))
	succeeded := eachMapping(call, d, serving, func(call Call, i int, f *mapping) error {
		sets, err := f.labels(call)
		byProcess[i] = append(byProcess[i], sets...)
		return err
	})
	seen := map[int32]bool{}
	for i, ok := range succeeded {
		for j := 0; ok && j < len(byProcess[i]); j++ {
			if set := byProcess[i][j]; !seen[set.Instance] {
				sets, seen[set.Instance] = append(sets, set), true
			}
		}
	}
	return sets
}

// labels returns a set for each of the mapping's instances.
func (f *mapping) labels(call Call) ([]pcp.LabelSet, error) {
	if f.process.isPushed() {
		call.cursor = f.pushedCursor()
		return f.process.source.Labels(call, f.from)
	}
	p, own := f.process, map[int32]pcp.Labels{}
	complete := f.listing != nil
	if f.from != pcp.NullInDom {
		sets, err := p.source.Labels(call, f.from)
		if err != nil {
			return nil, err
		}
		for _, set := range sets {
			own[set.Instance] = set.Labels
			if complete {
				_, complete = f.listing.place[set.Instance]
			}
		}
	}
	if !complete {
		if err := f.list(call); err != nil {
			return nil, err
		}
	}
	hubs := pcp.Labels{pcp.NewLabel(replicaLabel, p.who.Replica)}
	sets := make([]pcp.LabelSet, 0, len(f.listing.ids))
	for i, id := range f.listing.ids {
		labels := own[f.listing.own[i]]
		if f.replica() != "" {
			labels = pmcd.MergeLabels(pmcd.MergeLabels(p.view.labels, labels), hubs)
		}
		if err := labels.Validate(); err != nil {
			labels = nil
			p.tell(fmt.Sprintf("the labels of an instance are left out: %.200v", err))
		}
		if id != leftOut {
			sets = append(sets, pcp.LabelSet{Instance: id, Labels: labels})
		}
	}
	return sets, nil
}
