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
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/catalog"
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

	// Recorded returns the services that pmlogger records. It must not call the table.
	Recorded func() []string

	// NamesChanged and LabelsChanged tell clients. They must not call the table.
	NamesChanged, LabelsChanged func()

	Logger *slog.Logger
}

// A Table is safe for concurrent use, but calls of Fetch must not overlap.
type Table struct {
	opts     Options
	log      *ratelog.Log
	catalogs *catalog.Group
	quota    *quota.Quota

	// mu guards the fields below, and those of services, metrics and processes that
	// say so. It is never held while a Source is called or a file is written.
	mu       sync.Mutex
	services map[string]*service
	metrics  map[pcp.PMID]*metric
	inDoms   map[pcp.InDomID]*inDom
	users    map[int]*quota.Quota
	sweeper  *time.Timer // nil once the table is closed
	readers  readers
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
	if o.Recorded == nil {
		o.Recorded = func() []string { return nil }
	}
	t := &Table{
		opts: o, log: ratelog.New(o.Logger), catalogs: catalog.NewGroup(o.Domain), quota: quota.New("the hub", o.Limits.Hub),
		services: map[string]*service{}, metrics: map[pcp.PMID]*metric{}, inDoms: map[pcp.InDomID]*inDom{},
		users: map[int]*quota.Quota{}, readers: readers{},
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.load()
	t.sweeper = time.AfterFunc(min(t.sweepInterval(), firstSweep), t.sweep)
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
		s.totals.mu.Lock()
		s.totals.saveSoon()
		s.totals.mu.Unlock()
		s.dir.Detach()
	}
}

// ServiceTimeout is how long a service may take over an answer. It is well under
// the table's own wait, so that a service can still answer when one of its
// collectors hangs.
func (t *Table) ServiceTimeout() time.Duration { return t.opts.Timeout / 2 }

// Deadline returns the time by which services must answer a request that begins now.
func (t *Table) Deadline() time.Time { return time.Now().Add(t.longestWait()) }

func (t *Table) longestWait() time.Duration { return t.opts.Timeout * 3 / 4 }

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
		t.logRefusal(who.Name, err)
		return nil, err
	}
	if claimed {
		p.service.saveNow()
	}
	return p, nil
}

func (t *Table) logRefusal(name string, err error) {
	t.log.Warn("service refused", slog.String("service", fmt.Sprintf("%.200s", name)), err)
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
	if user := t.quotaOf(who.User.UID); s == nil || s.user != user {
		one := quota.Amount{quota.Services: 1}
		if err := user.Take(one); err != nil {
			return nil, false, fmt.Errorf("%w; hub.control lists them, and root can have some forgotten: %w", err, ErrLimit)
		}
		if s == nil {
			s = t.newService(who.Name)
		}
		s.chargeTo(user)
		user.Release(one) // chargeTo has counted it again.
	}
	if owner == noOwner {
		s.owner = who.User.UID
		t.warnIfRecorded(who)
	}
	p = &Process{
		table: t, service: s, who: who, run: run(who.Started.UnixNano()), source: source, calling: make(chan struct{}, 1), stale: true,
		quota: s.quota.Child("the service "+s.name, t.opts.Limits.Process), notices: ratelog.New(t.opts.Logger),
	}
	s.processes = append(s.processes, p)
	slices.SortStableFunc(s.processes, func(a, b *Process) int { return a.who.Started.Compare(b.who.Started) })
	return p, owner == noOwner, nil
}

// warnIfRecorded tells the operator who has come by a name whose values go into archives.
func (t *Table) warnIfRecorded(who Publisher) {
	if _, bound := t.opts.Access.Bound[who.Name]; !bound && slices.Contains(t.opts.Recorded(), who.Name) {
		t.opts.Logger.Warn("a recorded name has gone to the first user to publish it; to choose the user, give the hub --bind "+who.Name+"=USER",
			"service", who.Name, "uid", who.User.UID, "pid", who.User.PID)
	}
}

// sortedServices needs the lock.
func (t *Table) sortedServices() []*service {
	return slices.SortedFunc(maps.Values(t.services), func(a, b *service) int { return cmp.Compare(a.name, b.name) })
}
