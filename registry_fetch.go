package pmda

import (
	"context"
	"log/slog"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ident"
	"github.com/pmdago/pmda/internal/pdu"
	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/pcp"
)

// A plan is the work for one fetch: a job for each source that it touches. Its
// memory serves the next fetch too, unless a late collector still has a hold on it.
type plan struct {
	jobs  []job
	batch guard.Batch
	log   *ratelog.Log
}

// A job is one source's part of a fetch. The collector writes only to the job
// and its vectors, which is what makes it safe to leave behind.
type job struct {
	source    *source
	wants     []want
	selection selection
	instances []int32 // memory for the list that the vectors share
	delivered func()  // if set, called when the values have made it into the reply
}

// A want is one metric of a job.
type want struct {
	metric    *metric
	vector    *pdu.Vector
	index     int     // in Fetch.values
	fault     error   // fails this metric alone
	instances []int32 // memory for a column that skips rows
}

// Run implements guard.Task.
func (j *job) Run(ctx context.Context) error {
	allowed := false
	for i := range j.wants {
		if w := &j.wants[i]; w.metric.Allow == nil || w.metric.Allow(ClientFrom(ctx)) {
			allowed = true
		} else {
			w.vector.Code = pcp.ErrPermission
		}
	}
	if !allowed {
		return nil
	}
	return j.source.collector.collect(ctx, j)
}

// Fetch implements [Handler]. It gives each metric its values or an error, and
// returns within [Agent.Timeout] whatever the collectors do.
func (r *Registry) Fetch(ctx context.Context, f *Fetch) error {
	if r.policy.Load() == nil {
		return errNotServing
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.planFetch(ctx, f, time.Now()).Run()
	f.gatherOutcomes()
	return nil
}

// planFetch returns the calls that f needs, none of them started.
func (r *Registry) planFetch(ctx context.Context, f *Fetch, began time.Time) *guard.Batch {
	policy, starting, _ := r.enter(ctx)
	if f.plan == nil {
		f.plan = new(plan)
	}
	p := f.plan
	p.jobs, p.log = p.jobs[:0], policy.Log

	r.mu.Lock()
	if len(r.trees) > 0 && !starting {
		wanted := r.demandFor(f)
		r.mu.Unlock()
		r.refresh(ctx, policy, began, wanted)
		r.mu.Lock()
	}
	r.fetches++
	for i := range f.values {
		if code := r.planMetric(f, i, starting); code != 0 {
			f.values[i].vector.Code = code
		}
	}
	r.mu.Unlock()

	p.batch.Reset(ctx, policy, guard.Fetch, began, began.Add(policy.Timeout))
	for i := range p.jobs {
		p.batch.Add(&p.jobs[i].source.guard, &p.jobs[i])
	}
	return &p.batch
}

// planMetric adds the i'th metric of f to its source's job, or returns its error.
func (r *Registry) planMetric(f *Fetch, i int, starting bool) pcp.Error {
	v := &f.values[i]
	id := r.localID(v.id)
	m := r.byID[id]
	switch {
	case starting:
		return pcp.ErrAgain
	case m == nil && r.awaited[id] != nil:
		return pcp.ErrAgain
	case m == nil:
		if _, lingering := r.describe(v.id); lingering {
			return 0 // it has no values until it returns
		}
		return pcp.ErrPMID
	}
	if t := r.treeAbove(m.Name); t != nil && t.err != nil {
		return codeFor(t.err)
	}
	src := m.source
	if src.planned != r.fetches {
		src.planned, src.job = r.fetches, len(f.plan.jobs)
		j := extend(&f.plan.jobs)
		j.source, j.wants, j.delivered = src, j.wants[:0], nil
		if src.inDom != nil {
			j.selection = f.profile.selection(pcp.NewInDomID(r.domain, src.inDom.serial))
		}
	}
	v.vector.Reset(v.id, m.typ)
	w := extend(&f.plan.jobs[src.job].wants)
	w.metric, w.vector, w.index, w.fault = m, v.vector, i, nil
	return 0
}

// demandFor returns which trees f needs. An unknown metric could be below any.
func (r *Registry) demandFor(f *Fetch) demand {
	needed, otherwise := map[string]bool{}, whatever
	for i := range f.values {
		m, known := r.describe(f.values[i].id)
		if !known {
			otherwise = recent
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
	}
}

// gatherOutcomes settles each metric of f once its plan's batch has been waited for.
func (f *Fetch) gatherOutcomes() {
	p := f.plan
	for i := range p.jobs {
		j, err := &p.jobs[i], p.batch.Err(i)
		for k := range j.wants {
			w := &j.wants[k]
			v := &f.values[w.index]
			switch {
			case p.batch.Running(i):
				v.vector = &pdu.Vector{PMID: v.id, Code: pcp.ErrAgain} // the collector keeps the old one
			case err != nil:
				v.Fail(err)
			case w.fault != nil:
				v.Fail(w.fault)
				p.log.Warn("metric failed", slog.String("metric", w.metric.Name), w.fault)
			}
		}
		if err == nil && j.delivered != nil {
			j.delivered()
		}
	}
	if !p.batch.Reusable() {
		f.plan = nil
	}
}
