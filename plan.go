package pmda

import (
	"context"
	"log/slog"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/ratelog"
	"github.com/pmdago/pmda/pcp"
)

// A plan is the work for a fetch: a job for each source that it touches. It
// serves the next fetch too, unless a late collector still has a hold on it.
type plan struct {
	jobs  []job
	batch guard.Batch

	// If not 0, the jobs hold for the same request for as long as the registry
	// stays at this version and the client keeps this profile.
	version uint64
	profile *profile
}

// A job is one source's part of a fetch. The collector writes only to the job
// and its vectors, which is what makes it safe to leave behind.
type job struct {
	collector  collector
	guard      *guard.Guard
	wants      []want
	restricted bool // some metric has an Allow function
	eventful   bool // some want has a fault or a receipt to settle
	selection  selection
	instances  []int32 // memory for the list that the vectors share
}

// A want is one metric of a job.
type want struct {
	vector    *pdu.Vector
	column    int
	index     int // in Fetch.values
	metric    *metric
	fault     error   // fails this metric alone
	receipt   func()  // if set, called when the values go into a reply
	instances []int32 // memory for a column that skips rows
}

// Run implements guard.Task.
func (j *job) Run(ctx context.Context) error {
	if j.restricted && !j.admit(ClientFrom(ctx)) {
		return nil
	}
	return j.collector.collect(ctx, j)
}

// admit refuses the metrics that client may not have, and reports whether any is left.
func (j *job) admit(client *Client) (some bool) {
	for i := range j.wants {
		if w := &j.wants[i]; w.metric.Allow == nil || w.metric.Allow(client) {
			some = true
		} else {
			w.vector.Code = pcp.ErrPermission
		}
	}
	return some
}

// fail fails one metric of j, unless err is nil.
func (j *job) fail(w *want, err error) {
	if err != nil {
		w.fault, j.eventful = err, true
	}
}

func (p *plan) clear() {
	p.jobs, p.version = p.jobs[:0], 0
	p.batch.Clear()
}

// ready returns the batch of p's jobs, none of them started.
func (p *plan) ready(ctx context.Context, policy *guard.Policy, began time.Time) *guard.Batch {
	for i := p.batch.Len(); i < len(p.jobs); i++ {
		p.batch.Add(p.jobs[i].guard, &p.jobs[i])
	}
	p.batch.Reset(ctx, policy, guard.Fetch, began, began.Add(policy.Timeout))
	return &p.batch
}

// settle gives each metric its outcome, once the batch has been waited for.
func (p *plan) settle(values []Values, log *ratelog.Log) {
	for i := range p.jobs {
		j, err := &p.jobs[i], p.batch.Err(i)
		if p.batch.Running(i) {
			for k := range j.wants {
				v := &values[j.wants[k].index]
				v.vector = &pdu.Vector{PMID: v.id, Code: pcp.ErrAgain} // the collector keeps the old one
			}
			continue
		}
		if err == nil && !j.eventful {
			continue
		}
		for k := range j.wants {
			w := &j.wants[k]
			v := &values[w.index]
			if v.Fail(err); err == nil && w.fault != nil {
				v.Fail(w.fault)
				log.Warn("metric failed", slog.String("metric", w.metric.Name), w.fault)
			}
			v.receipt, w.fault, w.receipt = w.receipt, nil, nil
		}
		j.eventful = false
	}
}
