// Package store keeps what has been pushed, and presents each service to the hub's
// table as one source. A service has a family for each instrument, and a family has a
// row for each series.
package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/resource"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/account"
)

// Options are the settings of a Store.
type Options struct {
	Rules resource.Rules

	// Lifetime, if not 0, is how long a sender lasts without a push, whatever its interval.
	Lifetime time.Duration
	// Forget is how long totals last without a push, as do the gauges of the services in KeepGauges.
	Forget     time.Duration
	KeepGauges []string
}

// A Store is safe for concurrent use.
type Store struct {
	table *services.Table
	opts  Options

	// The store's clock began at epoch, when it showed started.
	epoch   time.Time
	started totals.Time

	// applying is held for reading while anything changes, and guards closed.
	applying sync.RWMutex
	closed   bool

	removeSaved func() // removes the file that was loaded

	mu       sync.Mutex // guards the fields below; a service's lock may be taken after it
	services map[string]*service
	users    map[int]services.User // as they were at the last sweep
}

// New returns an empty store.
func New(table *services.Table, o Options) *Store {
	now := time.Now()
	return &Store{
		table: table, opts: o, epoch: now, started: totals.Time(now.UnixNano()),
		services: map[string]*service{}, users: map[int]services.User{}, removeSaved: func() {},
	}
}

func (st *Store) now() totals.Time { return st.started.Add(time.Since(st.epoch)) }

// Consume applies a push. An error means that the table refused all of it.
func (st *Store) Consume(push receiver.Push) (receiver.Outcome, error) {
	st.applying.RLock()
	defer st.applying.RUnlock()
	if st.closed {
		return receiver.Outcome{}, services.ErrStopping
	}
	st.removeSaved()
	in := newIntake(push)
	defer in.free()
	var refused error
	for batch := range push.Batches() {
		bad := st.opts.Rules.Read(&in.origin, batch)
		if err := in.take(st, batch, bad); err != nil {
			refused = cmp.Or(refused, err)
		}
	}
	for sv, r := range in.reports {
		sv.announce(r)
		in.outcome.Rejected += r.rejected
		in.say(r.messages...)
	}
	if len(in.reports) > 0 {
		refused = nil
	}
	return in.outcome, refused
}

// find returns nil unless the user has pushed to the service before.
func (st *Store) find(component string, uid int) *service {
	st.mu.Lock()
	defer st.mu.Unlock()
	if sv := st.services[component]; sv != nil && sv.admitted[uid] {
		return sv
	}
	return nil
}

// admit returns the service if the user may push to it, and adds it if need be.
func (st *Store) admit(name, component string, uid int) (sv *service, err error) {
	user := st.user(uid)
	st.mu.Lock()
	defer st.mu.Unlock()
	if sv = st.services[component]; sv != nil && !sv.dropped.Load() {
		err = sv.process.Admit(user)
	} else {
		sv, err = newService(st, name, component, user)
	}
	if err != nil {
		return nil, err
	}
	st.services[component], sv.admitted[uid] = sv, true
	return sv, nil
}

// user returns an account with its groups, as a TCP socket does not show those of its process.
func (st *Store) user(uid int) services.User {
	st.mu.Lock()
	user, known := st.users[uid]
	st.mu.Unlock()
	if known || uid == services.TokenUser {
		user.UID = uid
		return user
	}
	user.UID = uid
	if a, err := account.Lookup(strconv.Itoa(uid)); err == nil {
		user.Groups, _ = a.Groups() // Without them, a name that is bound to a group is refused.
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.users[uid] = user
	return user
}

// remove frees all that a service holds, once the table no longer has it.
func (st *Store) remove(sv *service) {
	sv.dropped.Store(true)
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.services[sv.component] == sv {
		delete(st.services, sv.component)
	}
}

func (st *Store) all() []*service {
	st.mu.Lock()
	defer st.mu.Unlock()
	return slices.Collect(maps.Values(st.services))
}

// Maintain frees what has gone, until ctx ends. Clients stop seeing it without that.
func (st *Store) Maintain(ctx context.Context) {
	ticker := time.NewTicker(min(10*time.Second, st.opts.Forget/4))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		st.mu.Lock()
		clear(st.users)
		st.mu.Unlock()
		for _, sv := range st.all() {
			st.sweep(sv)
		}
	}
}

func (st *Store) sweep(sv *service) {
	st.applying.RLock()
	defer st.applying.RUnlock()
	if !st.closed {
		sv.sweep()
	}
}
