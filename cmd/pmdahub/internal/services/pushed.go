package services

import (
	"fmt"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Pushed is a Source that lives in the hub, and holds all that has been pushed to one
// service. It gives its instances the table's ids itself, so that the table needs no
// list of them: with [Request.Cursors] in Fetch, and with [Call.Cursor] in Instances
// and Labels. Instances returns no list.
type Pushed interface {
	Source

	// Report fills in what only the source knows.
	Report(*Status)
}

// ErrStopping is the error of [Table.Join] once the table is closed.
var ErrStopping = fmt.Errorf("%w: the hub is stopping", ErrNotAllowed)

func (p *Process) isPushed() bool {
	_, is := p.source.(Pushed)
	return is
}

// pushedCursor returns nil if clients know the mapping's metrics without instances.
func (f *mapping) pushedCursor() *instcache.Cursor {
	if f == nil || f.to == nil {
		return nil
	}
	if f.cursor == nil {
		f.cursor = f.to.cache.Cursor()
		f.cursor.SharesNames = true
	}
	return f.cursor
}

// Admit checks that another user may push to the process's service too.
func (p *Process) Admit(user User) error {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	return p.table.opts.Access.check(Publisher{Name: p.service.name, User: user}, p.service.owner)
}

// Lookup returns what a name below the service is or has been to clients: a metric, with
// its descriptor, or a subtree. What root has had forgotten is neither.
func (p *Process) Lookup(name string) (desc pcp.Desc, isMetric, isSubtree bool) {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if m := p.service.byName[name]; m != nil && m.state != replaceable {
		return m.desc, true, false
	}
	return pcp.Desc{}, false, p.service.subtrees[name]
}

// Has reports whether the table took the metric with that id from the last description.
func (p *Process) Has(own pcp.PMID) bool {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	return p.view != nil && p.view.byOwnID[own] != nil
}

// Serves reports whether clients get the process's values, and not those of a later one.
func (p *Process) Serves() bool {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	return p.serves
}

// SetStarted changes which of the service's processes is the latest, and so serves.
func (p *Process) SetStarted(started time.Time) {
	s := p.service
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	p.who.Started = started
	slices.SortStableFunc(s.processes, func(a, b *Process) int { return a.who.Started.Compare(b.who.Started) })
	s.chooseServing()
	s.relist()
}

// LeaveSince is Leave for a process that has been silent since a time.
func (p *Process) LeaveSince(silent time.Time) {
	served := p.Serves()
	p.Leave()
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if served && len(p.service.serving) == 0 {
		p.service.goneSince = silent
	}
}
