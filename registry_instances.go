package pmda

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

func (r *Registry) inDom(id pcp.InDomID) *inDom {
	if id.Domain() != r.domain {
		return nil
	}
	return r.bySerial[id.Serial()]
}

// A survey is an instance domain as one request sees it.
type survey struct {
	cache  *instcache.Cache
	tables []*source
	began  time.Time
}

func (r *Registry) survey(ctx context.Context, id pcp.InDomID) (survey, error) {
	s := survey{began: time.Now()}
	err := r.search(ctx, demandAll(recent), pcp.ErrInDom, func() bool {
		d := r.inDom(id)
		if d != nil {
			s.cache, s.tables = d.cache, d.tables
		}
		return d != nil
	})
	return s, err
}

// visit calls f for each table of the survey, each under its own guard. It
// returns which of the calls succeeded, and an error if none did.
func (r *Registry) visit(ctx context.Context, s survey, purpose guard.Purpose, f func(ctx context.Context, table int) error) (succeeded []int, err error) {
	if r.starting.active() {
		return nil, pcp.ErrAgain
	}
	policy := r.policy.Load()
	r.refresh(ctx, policy, s.began, demandAround(s.tables[0].metrics[0].Name, recent))

	ctx, cancel := policy.Context(ctx, s.began.Add(policy.Timeout))
	defer cancel()
	var batch guard.Batch
	batch.Reset(ctx, policy, purpose, s.began, s.began.Add(policy.Timeout))
	for i, table := range s.tables {
		batch.Add(table.guard, guard.Func(func(ctx context.Context) error { return f(ctx, i) }))
	}
	batch.Run()
	for i := range s.tables {
		if err = batch.Err(i); err == nil {
			succeeded = append(succeeded, i)
		}
	}
	if len(succeeded) > 0 {
		return succeeded, nil
	}
	return nil, err
}

func (r *Registry) relist(ctx context.Context, s survey, asFetched bool) error {
	_, err := r.visit(ctx, s, guard.Instances, func(ctx context.Context, i int) error { return s.tables[i].rows.list(ctx, asFetched) })
	return err
}

// Instances implements [Handler]. To list a domain it calls the Collect function
// of each of its tables, and uses the last rows of any that fail. A lookup does
// so only if the instance is not known.
func (r *Registry) Instances(ctx context.Context, q pcp.InstanceQuery) ([]pcp.Instance, error) {
	s, err := r.survey(ctx, q.InDom)
	if err != nil {
		return nil, err
	}
	if q.All() {
		// pmlogger exits if it cannot list the instances whose values it has fetched.
		err := r.relist(ctx, s, true)
		if instances := s.cache.Active(); err == nil || len(instances) > 0 {
			return instances, nil
		}
		return nil, err
	}
	entry, err := r.lookUp(ctx, s, q)
	if err != nil {
		return nil, err
	}
	if q.Name != "" && q.Name == entry.Name {
		return []pcp.Instance{{ID: entry.ID, Name: entry.Name}}, nil
	}
	return []pcp.Instance{{ID: entry.ID, Name: entry.Shown}}, nil
}

// lookUp finds one instance. One that has gone is still known by its id, which
// a client may have from an earlier fetch; and by its name while the agent is
// starting, because a pmlogger that is refused it never asks again.
func (r *Registry) lookUp(ctx context.Context, s survey, q pcp.InstanceQuery) (instcache.Entry, error) {
	find := func() (instcache.Entry, bool) {
		if q.Name == "" {
			return s.cache.ByID(q.ID)
		}
		entry, ok := s.cache.ByName(q.Name)
		return entry, ok && (entry.Active || r.starting.active())
	}
	if entry, ok := find(); ok {
		return entry, nil
	}
	if err := r.relist(ctx, s, false); err != nil {
		return instcache.Entry{}, err
	}
	if entry, ok := find(); ok {
		return entry, nil
	}
	return instcache.Entry{}, pcp.ErrInstance
}
