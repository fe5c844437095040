package collect

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A plan is the work for a fetch: a job for each source that it touches. It
// serves the next fetch too, unless a late collector is still using it.
type plan struct {
	jobs  []Job
	jobOf map[*Source]int // into jobs, while the plan is being built
	batch guard.Batch

	unsettled atomic.Bool // some output has a fault or an onReply function

	// client is nil unless the sources may have shared readings. Any fetch that
	// makes or uses one is followed by a new plan.
	client *client.Client

	// The jobs hold for the same request for as long as the registry stays at this
	// version and the client keeps this profile.
	version Version
	profile *Profile
}

func (p *plan) holds(version Version, profile *Profile) bool {
	return p.version != 0 && p.version == version && p.profile == profile
}

// build makes the jobs for those targets of f that include picks, or for all if
// it is nil. It reports whether every metric has a job, and fails the others.
func (p *plan) build(f *Fetch, include func(int) bool) (complete bool) {
	p.jobs, p.version, complete = p.jobs[:0], 0, true
	if p.jobOf == nil {
		p.jobOf = map[*Source]int{}
	}
	defer clear(p.jobOf)
	for i, target := range f.targets {
		if include != nil && !include(i) {
			continue
		}
		m, vector := target.Metric, f.values[i].vector
		if m == nil || target.Err != nil {
			f.values[i].Clear()
			f.values[i].Fail(target.Err)
			complete = false
			continue
		}
		place, planned := p.jobOf[m.Source]
		if !planned {
			place, p.jobOf[m.Source] = len(p.jobs), len(p.jobs)
			j := extend(&p.jobs)
			j.collector, j.overwrites, j.Outputs, j.restricted = m.Source.Collector, m.Source.Overwrites, j.Outputs[:0], false
			j.unsettled, j.Selection = &p.unsettled, f.profile.Selection(m.Source.InDom)
		}
		j := &p.jobs[place]
		j.restricted = j.restricted || m.Allow != nil
		vector.Reset(f.ids[i], m.Type)
		out := extend(&j.Outputs)
		out.metric, out.Column, out.Vector, out.index = m, m.Column, vector, i
	}
	p.batch.Clear()
	for i := range p.jobs {
		p.batch.Add(p.jobs[i].Outputs[0].metric.Source.Guard, &p.jobs[i])
	}
	return complete
}

// ready returns the batch of p's jobs, none of them started.
func (p *plan) ready(ctx context.Context, policy *guard.Policy, began time.Time) *guard.Batch {
	mayBeSlow := !p.batch.Uneventful() // in the last fetch, or the plan is new
	p.batch.Reset(ctx, policy, guard.Fetch, began, began.Add(policy.Timeout))
	if p.client = nil; mayBeSlow {
		p.client = client.From(ctx)
		if load, loaded := guard.LoadOf(ctx); loaded {
			p.share(p.client, load, policy.Log)
		}
	}
	return &p.batch
}

// settle gives each metric its outcome, once the batch has been waited for. It
// reports whether every job simply wrote its values.
func (p *plan) settle(values []Values, log *ratelog.Log) (plain bool) {
	if p.client != nil {
		p.outdateReadings()
	}
	if p.batch.Uneventful() && !p.unsettled.Load() {
		return true
	}
	p.unsettled.Store(false)
	for i := range p.jobs {
		j, err := &p.jobs[i], p.batch.Err(i)
		if j.shared != nil {
			j.settleShared(values, err)
			p.version = 0 // The batch and the vectors are no longer those of the jobs.
			continue
		}
		if p.batch.Running(i) {
			for k := range j.Outputs {
				v := &values[j.Outputs[k].index]
				v.vector = &pdu.Vector{PMID: v.id, Code: pcp.ErrAgain} // The collector keeps the old vector.
			}
			continue
		}
		for k := range j.Outputs {
			out := &j.Outputs[k]
			v := &values[out.index]
			if v.Fail(err); err == nil && out.fault != nil {
				v.Fail(out.fault)
				log.Warn("metric failed", slog.String("metric", out.metric.Name), out.fault)
			}
			v.onReply, out.fault, out.onReply = out.onReply, nil, nil
		}
	}
	return false
}

// A backgroundPlan is a plan whose jobs run while the fetch does something else.
type backgroundPlan struct {
	plan
	late chan bool // receives the result of the batch's Run
}

func (p *backgroundPlan) start(ctx context.Context, policy *guard.Policy, began time.Time) {
	p.late = make(chan bool, 1)
	batch := p.ready(ctx, policy, began)
	go func() { p.late <- batch.Run() }()
}

// independentOfTrees reports, for each target, whether its source can be collected
// before the trees are refreshed. It returns nil if none can. A source is called
// only once, so one metric in a tree makes all of its metrics wait.
func independentOfTrees(targets []Target) []bool {
	outside := func(t Target) bool { return t.Metric != nil && !t.InTree }
	if !slices.ContainsFunc(targets, outside) {
		return nil
	}
	waits := map[*Source]bool{}
	for _, t := range targets {
		if t.Metric != nil && t.InTree {
			waits[t.Metric.Source] = true
		}
	}
	independent := make([]bool, len(targets))
	for i, t := range targets {
		independent[i] = outside(t) && !waits[t.Metric.Source]
	}
	return independent
}
