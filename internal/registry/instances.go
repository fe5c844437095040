package registry

import (
	"cmp"
	"context"
	"slices"

	"github.com/pmdago/pmda/internal/collect/fetched"
	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// An inDomView is what one request needs of an instance domain, for use without the lock.
type inDomView struct {
	request trees.Request
	history *fetched.History
	cache   *instcache.Cache // nil if the domain has been removed
	listing *lastListing
	tables  []*Source
}

func (d *inDom) view(request trees.Request) inDomView {
	return inDomView{request, d.history, d.cache, &d.listing, d.tables}
}

// inDom returns the registered instance domain with an id, or nil.
func (r *Registry) inDom(id pcp.InDomID) *inDom {
	if id.Domain() != r.domain {
		return nil
	}
	return r.bySerial[id.Serial()]
}

// findInDom returns an instance domain that is registered, or once was.
func (r *Registry) findInDom(ctx context.Context, id pcp.InDomID) (view inDomView, err error) {
	var removed bool
	request, err := r.search(ctx, trees.All(trees.ShortAge), pcp.ErrInDom, func() bool {
		if d := r.inDom(id); d != nil {
			view, removed = d.view(view.request), false
			return true
		}
		removed = id.Domain() == r.domain && r.catalog.HasInDom(id.Serial())
		view.history = r.histories[id.Serial()]
		// Its tree may bring it back, unless the client is only asking about what it fetched.
		return removed && view.history != nil && view.history.Has(client.From(ctx))
	})
	if view.request = request; removed && !r.starting.Holds() {
		view.history, err = cmp.Or(view.history, new(fetched.History)), nil
	}
	return view, err
}

// callTables calls f for each table of d, each under its own guard. It returns
// which of the calls succeeded, and an error if all failed.
func (r *Registry) callTables(ctx context.Context, d inDomView, purpose guard.Purpose, f func(ctx context.Context, table int) error) (succeeded []int, err error) {
	if r.starting.Holds() {
		return nil, pcp.ErrAgain
	}
	if len(d.tables) == 0 {
		return nil, nil
	}
	scope := trees.Scope{MaxAge: trees.ShortAge}
	for _, table := range d.tables {
		scope.AddAbove(table.Metrics[0].Name)
	}
	r.refresh(ctx, d.request, scope)

	policy, began := d.request.Policy, d.request.Began
	ctx, cancel := policy.Context(ctx, began.Add(policy.Timeout))
	defer cancel()
	var batch guard.Batch
	batch.Reset(ctx, policy, purpose, began, began.Add(policy.Timeout))
	for i, table := range d.tables {
		batch.Add(table.Guard, guard.Func(func(ctx context.Context) error { return f(ctx, i) }))
	}
	batch.Run()
	for i := range d.tables {
		if err = batch.Err(i); err == nil {
			succeeded = append(succeeded, i)
		}
	}
	if len(succeeded) > 0 {
		return succeeded, nil
	}
	return nil, err
}

// collectRows brings the instances of d up to date.
func (r *Registry) collectRows(ctx context.Context, d inDomView) error {
	_, err := r.callTables(ctx, d, guard.Instances, func(ctx context.Context, i int) error { return d.tables[i].Rows.List(ctx) })
	return err
}

// Instances implements answer.Handler.
func (r *Registry) Instances(ctx context.Context, q pcp.InstanceQuery) ([]pcp.Instance, error) {
	d, err := r.findInDom(ctx, q.InDom)
	if err != nil {
		return nil, err
	}
	if q.All() {
		return d.list(r.collectForList(ctx, d))
	}
	instance, err := r.lookUp(ctx, d, q)
	if err != nil {
		return nil, err
	}
	return []pcp.Instance{instance}, nil
}

// collectForList collects the tables that the client has not just fetched. If the budget
// is low, a recent collection of a slow one serves a client that is naming its values.
// It returns the instances that the client fetched, if those are to be listed too.
func (r *Registry) collectForList(ctx context.Context, d inDomView) (given *instcache.Listing, err error) {
	c := client.From(ctx)
	load, _ := guard.LoadOf(ctx)
	sparing := load.Scarce && d.history.Has(c) && !c.Identified()
	d.tables = slices.DeleteFunc(slices.Clone(d.tables), func(s *Source) bool {
		took := s.Guard.Took()
		return s.Rows.JustFetched(c) || sparing && load.Costly(took) && load.Recent(s.Guard.Ended(), took)
	})
	err = r.collectRows(ctx, d)
	return d.history.NoteListing(c), err
}

// list returns the instances to show, after a collection that ended with err.
func (d inDomView) list(given *instcache.Listing, err error) ([]pcp.Instance, error) {
	var instances []pcp.Instance
	if d.cache != nil {
		instances = d.cache.Active()
	}
	// pmlogger exits if it cannot list the instances whose values it has fetched,
	// so the last known ones stand in for an error.
	if instances = fetched.WithGone(instances, given.Shown()); len(instances) == 0 {
		return nil, err
	}
	return instances, nil
}

// lookUp finds one instance. One that has gone is still known by its id, which
// a client may have from an earlier fetch. While the agent is starting it is known
// by name too, because a pmlogger that is refused an instance never asks again.
func (r *Registry) lookUp(ctx context.Context, d inDomView, q pcp.InstanceQuery) (pcp.Instance, error) {
	find := func() (pcp.Instance, bool) {
		if q.Name == "" {
			return d.byID(client.From(ctx), q.ID)
		}
		return d.byName(q.Name, r.starting.Holds())
	}
	if instance, ok := find(); ok {
		return instance, nil
	}
	if err := r.collectRows(ctx, d); err != nil {
		return pcp.Instance{}, err
	}
	if instance, ok := find(); ok {
		return instance, nil
	}
	return pcp.Instance{}, pcp.ErrInstance
}

func (d inDomView) byID(c *client.Client, id int32) (pcp.Instance, bool) {
	if d.cache != nil {
		if entry, ok := d.cache.ByID(id); ok {
			return pcp.Instance{ID: id, Name: entry.Shown}, true
		}
	}
	name, ok := d.history.Name(c, id)
	return pcp.Instance{ID: id, Name: name}, ok
}

func (d inDomView) byName(name string, evenIfGone bool) (pcp.Instance, bool) {
	if d.cache == nil {
		return pcp.Instance{}, false
	}
	entry, ok := d.cache.ByName(name)
	if name != entry.Name {
		name = entry.Shown
	}
	return pcp.Instance{ID: entry.ID, Name: name}, ok && (entry.Active || evenIfGone)
}
