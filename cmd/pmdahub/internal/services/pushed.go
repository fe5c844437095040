package services

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/series/engine"
	"github.com/pmdago/pmda/pcp"
)

const (
	syncTimeout = 5 * time.Second
	manyMetrics = 200
)

// ErrStopping is the error of [Table.Join] once the table is closed.
var ErrStopping = fmt.Errorf("%w: the hub is stopping", ErrNotAllowed)

// A Pushed is a process that lives in the hub: an [engine.Set] with all that has been
// pushed to one service. It is to the table what an [engine.Mirror] is to a registry.
type Pushed struct {
	*Process
	source  *pushedSource
	resting atomic.Bool // from Sync
}

// A Receiver is what writes the set of a [Pushed]. The set is not locked when it is called.
type Receiver interface {
	// Names returns the names of metrics, which are all that there are now, below the
	// service's. One that is not to be served has "".
	Names(metrics []*engine.Desc) []string

	// Declared says of each metric in a description whether the table has taken it.
	Declared(taken map[engine.Identity]bool)

	// Report fills in what only the receiver knows.
	Report(*Status)

	// Tell and Close are those of a [Source].
	Tell(text string)
	Close(reason error)
}

// JoinPushed is Join for a set, which is served from its first Sync with any metrics.
func (t *Table) JoinPushed(who Publisher, set *engine.Set, r Receiver) (*Pushed, error) {
	source := &pushedSource{Receiver: r, set: set}
	source.labels.Store(new(pcp.Labels))
	p, err := t.Join(who, source)
	if err != nil {
		return nil, err
	}
	source.service = p.service.name
	return &Pushed{Process: p, source: source}, nil
}

// Labels returns those of the whole service.
func (p *Pushed) Labels() pcp.Labels { return *p.source.labels.Load() }

// SetLabels changes them.
func (p *Pushed) SetLabels(labels pcp.Labels) {
	p.source.labels.Store(&labels)
	p.source.described.Store(0)
}

// Sync has the table read any change to the set's metrics. The cost grows with their
// number, so a large service then rests from it for a while.
func (p *Pushed) Sync() {
	if !p.source.hasChanged() || p.resting.Load() {
		return
	}
	began := time.Now()
	if err := p.Refresh(began.Add(syncTimeout)); err != nil && !errors.Is(err, pcp.ErrAgain) {
		p.Fault(fmt.Errorf("its new metrics cannot be declared: %w", err))
	}
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if p.view != nil && len(p.view.bindings) > manyMetrics && !p.resting.Swap(true) {
		time.AfterFunc(min(10*time.Since(began), time.Second), func() {
			p.resting.Store(false)
			p.Sync()
		})
	}
}

// Admit checks that another user may push to the service too.
func (p *Pushed) Admit(user User) error {
	p.table.mu.Lock()
	err := p.table.opts.Access.check(Publisher{Name: p.service.name, User: user}, p.service.owner)
	p.table.mu.Unlock()
	if err != nil {
		p.table.logRefusal(p.service.name, err)
	}
	return err
}

// Lookup returns what a name below the service is or has been to clients: a metric, with
// its descriptor, or a subtree. What root has had forgotten is neither.
func (p *Pushed) Lookup(name string) (desc pcp.Desc, isMetric, isSubtree bool) {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if m := p.service.byName[name]; m != nil && m.state != replaceable {
		return m.desc, true, false
	}
	return pcp.Desc{}, false, p.service.subtrees[name]
}

// IsShadowed reports whether clients get the values of a later process, and not the pushed ones.
func (p *Pushed) IsShadowed() bool {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	return p.view != nil && !p.serves
}

// LeaveSince is Leave for a service that has been silent since a time.
func (p *Pushed) LeaveSince(silent time.Time) {
	served := !p.IsShadowed()
	p.Leave()
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	if served && len(p.service.serving) == 0 {
		p.service.goneSince = silent
	}
}
