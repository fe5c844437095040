// Package services is the hub's table of services: who owns each name, which
// processes serve it, and the descriptors and ids that clients know it by.
//
// A receiver presents each process as a [Source]. The table answers clients from
// what it has saved, and asks a Source only for what can change at any moment.
package services

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// Options are the settings of a Table. Only Domain and Root are required.
type Options struct {
	Domain int
	Root   string // the name that services lie below

	// StateDir is the agent's state directory. If it is empty, nothing is saved.
	StateDir string

	// Timeout is the hub's own limit for a request. The default is two seconds.
	Timeout time.Duration

	// Forget is how long a service may be gone. The default is [DefaultForget].
	Forget time.Duration

	Access Access
	Limits Limits

	// Record names the services that share [Limits.Recorded].
	Record []string

	// NamesChanged and LabelsChanged tell clients. They must not call the table.
	NamesChanged, LabelsChanged func()

	Logger *slog.Logger
}

// A Table is safe for concurrent use, but calls of Fetch must not overlap.
type Table struct {
	opts Options
	log  *ratelog.Log

	// mu guards the fields below, and those of services, metrics and processes that
	// say so. It is never held while a Source is called or a file is written.
	mu        sync.Mutex
	services  map[string]*service
	metrics   map[pcp.PMID]*metric
	inDoms    map[pcp.InDomID]*inDom
	instances map[int]*atomic.Int64 // of each user's processes
	sweeper   *time.Timer           // nil once the table is closed
}

// New returns a table that holds what the last run saved. Trouble with the files
// is logged, and leaves a table that works.
func New(o Options) *Table {
	o.Timeout, o.Forget = cmp.Or(o.Timeout, 2*time.Second), cmp.Or(o.Forget, DefaultForget)
	o.Limits, o.Logger = o.Limits.withDefaults(), cmp.Or(o.Logger, slog.Default())
	for _, tell := range []*func(){&o.NamesChanged, &o.LabelsChanged} {
		if *tell == nil {
			*tell = func() {}
		}
	}
	t := &Table{
		opts: o, log: ratelog.New(o.Logger), services: map[string]*service{},
		metrics: map[pcp.PMID]*metric{}, inDoms: map[pcp.InDomID]*inDom{}, instances: map[int]*atomic.Int64{},
	}
	t.load()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweeper = time.AfterFunc(t.sweepInterval(), t.sweep)
	return t
}

// Close saves what is pending. Nothing is written afterwards.
func (t *Table) Close() {
	t.mu.Lock()
	sweeper := t.sweeper
	t.sweeper = nil
	all := t.sortedServices()
	t.mu.Unlock()
	if sweeper == nil {
		return
	}
	sweeper.Stop()
	for _, s := range all {
		s.dir.Detach()
	}
}

// ServiceTimeout is how long a service may take over an answer. It is well under
// the table's own wait, so that a service can still answer when one of its
// collectors hangs.
func (t *Table) ServiceTimeout() time.Duration { return t.opts.Timeout / 2 }

// Deadline returns the time by which services must answer a request that begins now.
func (t *Table) Deadline() time.Time { return time.Now().Add(t.opts.Timeout * 3 / 4) }

// slowAfter is how long an answer may take before it counts against its process.
func (t *Table) slowAfter() time.Duration { return t.opts.Timeout / 4 }

// Limits returns the limits in force.
func (t *Table) Limits() Limits { return t.opts.Limits }

// A Publisher says who a process is.
type Publisher struct {
	Name    string // of its service, as the process spells it
	Replica string
	Started time.Time // of two processes with one Replica, the later serves
	User    User
}

// What the errors of [Table.Join] wrap.
var (
	ErrName       = errors.New("bad name")
	ErrNotAllowed = errors.New("not allowed")
	ErrOwned      = errors.New("the name belongs to another user")
	ErrLimit      = fmt.Errorf("over a limit: %w", pcp.ErrTooBig)
)

// Join admits a process, which serves from its first successful [Process.Refresh].
// The caller must call [Process.Leave] in the end.
func (t *Table) Join(who Publisher, source Source) (*Process, error) {
	p, claimed, err := t.admit(who, source)
	if err != nil {
		t.log.Warn("service refused", slog.String("service", fmt.Sprintf("%.200s", who.Name)), err)
		return nil, err
	}
	if claimed {
		p.service.saveNow()
	}
	return p, nil
}

func (t *Table) admit(who Publisher, source Source) (p *Process, claimed bool, err error) {
	if err := publish.CheckNames(who.Name, who.Replica); err != nil {
		return nil, false, fmt.Errorf("%w: %w", ErrName, err)
	}
	who.Name = publish.Component(who.Name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sweeper == nil {
		return nil, false, ErrStopping
	}
	s, owner := t.services[who.Name], noOwner
	if s != nil {
		owner = s.owner
	}
	if err := t.opts.Access.check(who, owner); err != nil {
		return nil, false, err
	}
	if err := t.checkRoomFor(who, owner == noOwner); err != nil {
		return nil, false, err
	}
	if s == nil {
		s = t.newService(who.Name)
	}
	if owner == noOwner {
		s.owner = who.User.UID
	}
	if t.instances[who.User.UID] == nil {
		t.instances[who.User.UID] = new(atomic.Int64)
	}
	p = &Process{
		table: t, service: s, who: who, source: source, calling: make(chan struct{}, 1),
		userInstances: t.instances[who.User.UID], stale: true,
	}
	s.processes = append(s.processes, p)
	slices.SortStableFunc(s.processes, func(a, b *Process) int { return a.who.Started.Compare(b.who.Started) })
	return p, owner == noOwner, nil
}

// sortedServices needs the lock.
func (t *Table) sortedServices() []*service {
	all := make([]*service, 0, len(t.services))
	for _, s := range t.services {
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b *service) int { return cmp.Compare(a.name, b.name) })
	return all
}
