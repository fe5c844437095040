package services

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A mapping carries the instances of one of a process's domains into one of the
// table's. They are matched by name, so a process needs no memory of its ids.
// The process's lock guards all of it.
type mapping struct {
	mappingKey
	process  *Process
	isShared bool // all replicas have the same instances

	cursor  *instcache.Cursor // holds the instances, so that clients can list them
	listing *listing          // nil until the process is asked
	counted quota.Amount      // for the listing
	last    *translation

	// A client that has just fetched wants the instances that go with its values.
	listedFor *pmda.Client
	listedAt  time.Time
	listErr   error
}

type mappingKey struct {
	from pcp.InDomID // null for a single value
	to   *inDom      // likewise nil
}

// A listing is the instances of a mapping at one moment. It never changes.
type listing struct {
	own, ids []int32         // the process's ids, and for each the table's or leftOut
	place    map[int32]int32 // of each of the process's ids
}

// leftOut stands for an instance that clients are not given.
const leftOut = -2

// A translation holds the table's ids for the instances of one vector. As long as
// a process sends the same instances, one comparison is all that they cost.
type translation struct {
	listing  *listing
	own, ids []int32
	partial  bool // some are leftOut
}

// instancesLinger is how long the instances of a process stay listed after it has
// stopped serving. pmlogger lists them after a fetch, to record their names.
const instancesLinger = 5 * time.Second

// list asks the process for the mapping's instances.
func (f *mapping) list(call Call) error {
	p, instances := f.process, []pdu.Row{{ID: pcp.NoInstance}}
	if p.isPushed() {
		call.cursor = f.pushedCursor()
		_, err := p.source.Instances(call, f.from)
		return err
	}
	if f.from != pcp.NullInDom {
		var err error
		if instances, err = p.source.Instances(call, f.from); err != nil {
			return err
		}
	}
	bytes := 0
	for _, inst := range instances {
		bytes += instanceBytes + len(inst.Name) + len(p.who.Replica)
	}
	if err := p.quota.Take(quota.Amount{quota.Series: len(instances) - f.counted[quota.Series], quota.Bytes: bytes - f.counted[quota.Bytes]}); err != nil {
		return fmt.Errorf("its instances are refused, as %w: %w", err, ErrLimit)
	}
	f.listing, f.counted = f.number(instances), quota.Amount{quota.Series: len(instances), quota.Bytes: bytes}
	return nil
}

// number gives instances the table's ids.
func (f *mapping) number(instances []pdu.Row) *listing {
	if f.to != nil {
		if f.cursor == nil {
			f.cursor = f.to.cache.Cursor()
		}
		f.cursor.Begin()
		defer f.cursor.End(true)
	}
	l := &listing{own: make([]int32, len(instances)), ids: make([]int32, len(instances))}
	var fault error
	hasSingle := false
	for i, inst := range instances {
		id, err := f.idOf(inst)
		if err != nil {
			id, fault = leftOut, fmt.Errorf("the instance %.200q is left out: %w", inst.Name, err)
		}
		if id == pcp.NoInstance && hasSingle {
			id = leftOut
		}
		l.own[i], l.ids[i], hasSingle = inst.ID, id, hasSingle || id == pcp.NoInstance
	}
	if fault != nil {
		f.process.tell(fault.Error())
	}
	if old := f.listing; old != nil && slices.Equal(old.own, l.own) && slices.Equal(old.ids, l.ids) {
		return old
	}
	l.place = make(map[int32]int32, len(instances))
	for i, id := range l.own {
		l.place[id] = int32(i)
	}
	return l
}

var errLongName = errors.New("its name is over " + strconv.Itoa(maxInstanceName) + " bytes")

// replica returns what tells the process's instances from those of others, or "".
func (f *mapping) replica() string {
	if f.isShared {
		return ""
	}
	return f.process.who.Replica
}

func (f *mapping) idOf(inst pdu.Row) (int32, error) {
	replica, name := f.replica(), inst.Name
	switch {
	case f.to == nil && name == "":
		return pcp.NoInstance, nil
	case f.to == nil:
		return leftOut, nil
	case len(name) > maxInstanceName:
		return 0, errLongName
	case inst.Fixed && replica == "":
		return f.cursor.AddID(inst.ID, name)
	case inst.Fixed && f.process.view.numbered[f.from]:
		name = fmt.Sprint(inst.ID, " ", name) // Names may repeat there.
	}
	if replica != "" && name != "" {
		return f.cursor.Add(replica + publish.ReplicaSeparator + name)
	}
	return f.cursor.Add(replica + name)
}

// release takes the mapping's instances out of the listings. They keep their ids.
func (f *mapping) release() {
	if f.cursor != nil {
		f.cursor.Close()
	}
	f.process.quota.Release(f.counted)
	*f = mapping{mappingKey: f.mappingKey, process: f.process, isShared: f.isShared}
}

// releaseInstances releases the mappings of a process, unless it serves again.
func (p *Process) releaseInstances() {
	p.calling <- struct{}{}
	defer p.unlock()
	p.table.mu.Lock()
	serves, forgotten := p.serves, p.service.user == nil
	p.table.mu.Unlock()
	if !serves {
		for _, f := range p.mappings {
			f.release()
		}
		p.service.trimInstances(forgotten)
	}
}

// translate returns the table's ids for own, and whether the listing had them all.
// An instance that is there twice counts once.
func (l *listing) translate(own []int32) (tr *translation, complete bool) {
	if slices.Equal(own, l.own) && len(l.place) == len(own) {
		return &translation{l, l.own, l.ids, slices.Contains(l.ids, leftOut)}, true
	}
	tr, complete = &translation{listing: l, own: slices.Clone(own), ids: make([]int32, len(own))}, true
	seen := make([]bool, len(l.own))
	for i, id := range own {
		place, known := l.place[id]
		if tr.ids[i] = leftOut; known && !seen[place] {
			tr.ids[i], seen[place] = l.ids[place], true
		}
		complete, tr.partial = complete && known, tr.partial || tr.ids[i] == leftOut
	}
	return tr, complete
}

// ownID returns the process's id for one of the table's.
func (l *listing) ownID(id int32) (int32, bool) {
	if i := slices.Index(l.ids, id); i >= 0 && id != leftOut {
		return l.own[i], true
	}
	return 0, false
}
