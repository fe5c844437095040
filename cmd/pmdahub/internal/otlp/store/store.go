// Package store keeps what has been pushed. Each service is an engine.Set in the hub's
// table. It has a family for each instrument, and a family has a total for each series,
// from which the set's values are computed when a client reads them.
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
	"github.com/pmdago/pmda/internal/refresh"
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

	// applying is held for reading while a push is applied, and guards closed.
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

func (st *Store) now() totals.Time { return st.at(time.Now()) }

func (st *Store) at(t time.Time) totals.Time { return st.started.Add(t.Sub(st.epoch)) }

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
	user, refused := st.user(push.UID), error(nil)
	for batch := range push.Batches() {
		bad := st.opts.Rules.Read(&in.origin, batch)
		// A request without points adds no service, but shows that a known one's sender is there.
		if sv, err := st.admit(in.origin.Name, in.origin.Service, user, push.Points > 0); sv != nil {
			sv.take(in, batch, bad)
		} else if push.Points > 0 {
			for m := range batch.Metrics() {
				in.outcome.Rejected += m.Len
			}
			refused = cmp.Or(refused, err)
			in.say(err.Error())
		}
	}
	for sv := range in.services {
		sv.announce(in)
		refused = nil
	}
	return in.outcome, refused
}

// admit returns the service if the user may push to it. With add set, it adds one that is missing.
func (st *Store) admit(name, component string, user services.User, add bool) (sv *service, err error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if sv = st.services[component]; sv != nil {
		err = sv.process.Admit(user)
	} else if add {
		sv = newService(st, name, component, user.UID)
		err = sv.join(user)
	}
	if sv == nil || err != nil {
		return nil, err
	}
	st.services[component] = sv
	return sv, nil
}

// user returns an account with its groups, as a TCP socket does not show those of its process.
func (st *Store) user(uid int) services.User {
	st.mu.Lock()
	user, known := st.users[uid]
	st.mu.Unlock()
	if user.UID = uid; known || uid == services.TokenUser {
		return user
	}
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
	every := min(10*time.Second, st.opts.Forget/4)
	for range (refresh.Backoff{Shortest: every, Longest: every}).Tries(ctx) {
		st.mu.Lock()
		clear(st.users)
		st.mu.Unlock()
		for _, sv := range st.all() {
			sv.sweep()
		}
	}
}
