package pmda

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ident"
	"github.com/pmdago/pmda/pcp"
)

// Fetch implements [Handler]. It gives each metric its values or an error, and
// returns within [Agent.Timeout] whatever the collectors do.
func (r *Registry) Fetch(ctx context.Context, f *Fetch) error {
	policy, began := r.policy.Load(), time.Now()
	if policy == nil {
		return errNotServing
	}
	ctx, cancel := policy.Context(ctx, began.Add(policy.Timeout))
	defer cancel()
	r.prepareFetch(ctx, f, began).Run()
	r.finishFetch(f)
	return nil
}

// prepareFetch returns the calls that f needs, none of them started.
func (r *Registry) prepareFetch(ctx context.Context, f *Fetch, began time.Time) *guard.Batch {
	policy, starting, _ := r.enter(ctx)
	if f.plan == nil {
		f.plan = new(plan)
	}
	p := f.plan
	r.mu.Lock()
	switch {
	case starting:
		p.clear()
		for i := range f.values {
			f.values[i].Fail(pcp.ErrAgain)
		}
	case len(r.trees) > 0:
		r.planAroundTrees(ctx, policy, f, began)
	case !f.repeated || p.version == 0 || p.version != r.version || p.profile != f.profile:
		if r.plan(p, f, nil) {
			p.version, p.profile = r.version, f.profile
		}
	}
	r.mu.Unlock()
	return p.ready(ctx, policy, began)
}

// finishFetch follows the wait for the batch from prepareFetch.
func (r *Registry) finishFetch(f *Fetch) (late bool) {
	log := r.policy.Load().Log
	if f.aside != nil {
		late = <-f.asideLate
		f.aside.settle(f.values, log)
		f.aside = nil
	}
	if f.plan.settle(f.values, log); !f.plan.batch.Reusable() {
		f.plan = nil
	}
	return late
}

// planAroundTrees refreshes trees and then plans f, letting go of the lock
// meanwhile. Metrics that lie in no tree are collected during the refresh, so
// that a slow one takes none of their time.
func (r *Registry) planAroundTrees(ctx context.Context, policy *guard.Policy, f *Fetch, began time.Time) {
	wanted, outside := r.demandFor(f)
	if len(outside) == 0 || len(outside) == len(f.values) {
		outside = nil
	} else {
		f.aside, f.asideLate = new(plan), make(chan bool, 1)
		r.plan(f.aside, f, func(i int) bool { return outside[i] })
		go func(batch *guard.Batch, late chan<- bool) { late <- batch.Run() }(f.aside.ready(ctx, policy, began), f.asideLate)
	}
	r.mu.Unlock()
	r.refresh(ctx, policy, began, wanted)
	r.mu.Lock()
	r.plan(f.plan, f, func(i int) bool { return !outside[i] })
}

// demandFor returns which trees f needs, and which of its metrics need none. An
// unknown metric could be below any.
func (r *Registry) demandFor(f *Fetch) (wanted demand, outside map[int]bool) {
	needed, otherwise := map[string]bool{}, whatever
	outside = map[int]bool{}
	for i := range f.values {
		m, known := r.describe(f.values[i].id)
		if !known {
			otherwise = recent
		} else if r.treeAbove(m.Name) == nil {
			outside[i] = true
		}
		for parent := range ident.Parents(m.Name) {
			if needed[parent] {
				break
			}
			needed[parent] = true
		}
	}
	return func(prefix string) time.Duration {
		if needed[prefix] {
			return current
		}
		return otherwise
	}, outside
}

// plan fills p with jobs for the metrics of f that include picks, or for all if
// it is nil. It fails those that have no job, and reports whether there were none.
func (r *Registry) plan(p *plan, f *Fetch, include func(int) bool) (complete bool) {
	p.clear()
	complete = true
	r.plans++
	for i := range f.values {
		if include != nil && !include(i) {
			continue
		}
		v := &f.values[i]
		m, code := r.fetchable(v.id)
		if m == nil {
			v.vector.Code, complete = code, false
			continue
		}
		src := m.source
		if src.planned != r.plans {
			src.planned, src.job = r.plans, len(p.jobs)
			j := extend(&p.jobs)
			j.collector, j.guard, j.wants, j.restricted = src.collector, src.guard, j.wants[:0], false
			if src.inDom != nil {
				j.selection = f.profile.selection(pcp.NewInDomID(r.domain, src.inDom.serial))
			}
		}
		j := &p.jobs[src.job]
		j.restricted = j.restricted || m.Allow != nil
		v.vector.Reset(v.id, m.typ)
		w := extend(&j.wants)
		w.metric, w.column, w.vector, w.index = m, m.column, v.vector, i
	}
	return complete
}

// fetchable returns the metric with an id, or else the code that stands for its values.
func (r *Registry) fetchable(id pcp.PMID) (*metric, pcp.Error) {
	local := r.localID(id)
	if m := r.byID[local]; m != nil {
		if t := r.treeAbove(m.Name); t != nil && t.err != nil {
			return nil, codeFor(t.err)
		}
		return m, 0
	}
	if r.awaited[local] != nil {
		return nil, pcp.ErrAgain
	}
	if _, lingering := r.describe(id); lingering {
		return nil, 0 // it has no values until it returns
	}
	return nil, pcp.ErrPMID
}
