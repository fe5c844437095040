package collect

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/protocol/pdu"
)

// A reading is one call of a collector, into memory of its own. It is a guard.Task,
// and its values do not change once that has run.
type reading struct {
	job    Job
	source *Source
	log    *ratelog.Log
	ended  time.Time
	took   time.Duration
	given  func(*client.Client) // see RowKeeper; may be nil

	outdated map[*client.Client]bool // those that have had later values
}

// A sharedJob is a job whose values come from a reading.
type sharedJob struct {
	sharing *sharing
	client  *client.Client
	asker   *asker
	own     *reading // nil unless the collector is called
	recent  *reading // stands in if own is not ready; may be nil
}

// Run implements guard.Task.
func (r *reading) Run(ctx context.Context) error {
	began, c := time.Now(), client.From(ctx)
	wasAnonymous := !c.Identified()
	if err := r.job.Run(ctx); err != nil {
		r.source.sharing.latest.Store(nil)
		return err
	}
	for _, out := range r.job.Outputs {
		if out.fault != nil {
			out.Vector.Code = answer.Code(out.fault)
			r.log.Warn("metric failed", slog.String("metric", out.metric.Name), out.fault)
		}
	}
	if wasAnonymous {
		r.source.sharing.personal.Store(c.Identified())
	}
	if c.Identified() {
		r.source.sharing.outdate(c)
		return nil // The values may be for this client alone.
	}
	r.ended = time.Now()
	r.took = r.ended.Sub(began)
	if table, ok := r.job.collector.(RowKeeper); ok {
		r.given = table.KeepRows()
	}
	r.source.sharing.keep(r)
	return nil
}

// vector returns the values of m, or nil if r has not read them.
func (r *reading) vector(m *Metric) *pdu.Vector {
	i, found := slices.BinarySearchFunc(r.job.Outputs, m.Column, func(out Output, column int) int { return out.Column - column })
	if !found {
		return nil
	}
	return r.job.Outputs[i].Vector
}

func (r *reading) covers(j *Job) bool {
	return (r.job.Selection == Selection{} || reflect.DeepEqual(r.job.Selection, j.Selection)) &&
		!slices.ContainsFunc(j.Outputs, func(out Output) bool { return r.vector(out.metric) == nil })
}

// settleShared gives the metrics of j their outcome, after a call that ended with err.
func (j *Job) settleShared(values []Values, err error) {
	shared, r := j.shared, j.shared.own
	if j.shared = nil; err == guard.ErrLate && shared.recent != nil { //nolint:errorlint // only the guard's own verdict counts
		if r, err = shared.recent, nil; r.given != nil {
			r.given(shared.client)
		}
	}
	for _, out := range j.Outputs {
		v := &values[out.index]
		v.Clear()
		if v.Fail(err); err == nil {
			v.vector = selected(r.vector(out.metric), out.metric, j.Selection)
			v.vector.PMID = v.id
		}
	}
	if err == nil {
		shared.sharing.mu.Lock()
		defer shared.sharing.mu.Unlock()
		shared.asker.seen = r.ended
	}
}

// selected returns those of all the values of m that a client has selected.
func selected(all *pdu.Vector, m *Metric, selection Selection) *pdu.Vector {
	v := new(pdu.Vector)
	v.Reset(0, m.Type)
	if v.Code = all.Code; v.Code < 0 {
		return v
	}
	if selection == (Selection{}) {
		v.Append(all, all.Instances)
		return v
	}
	// Neither call can fail on values that a vector has taken once.
	samples, _ := all.Samples(m.Type)
	for _, sample := range samples {
		if selection.Includes(sample.Instance) {
			_ = v.AddValue(sample.Value)
			v.Instances = append(v.Instances, sample.Instance)
		}
	}
	return v
}
