package services

import (
	"fmt"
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

	// Declared follows each description, and says which of its metrics the table has taken.
	Declared(has func(own pcp.PMID) bool)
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

// IsShadowed reports whether clients get the values of a later process, and not those of this one.
func (p *Process) IsShadowed() bool {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	return p.view != nil && !p.serves
}

// LeaveSince is Leave for a process that has been silent since a time.
func (p *Process) LeaveSince(silent time.Time) {
	served := !p.IsShadowed()
	p.Leave()
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if served && len(p.service.serving) == 0 {
		p.service.goneSince = silent
	}
}
