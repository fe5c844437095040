package collect

import (
	"context"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Job is one source's part of a fetch. The collector writes only to the job
// and its vectors, so a late one can be left with them and cannot harm the reply.
type Job struct {
	Outputs   []Output
	Selection Selection

	collector  Collector
	overwrites bool         // see Source
	restricted bool         // some metric has an Allow function
	unsettled  *atomic.Bool // see plan
	shared     *sharedJob   // nil unless the values come from a shared reading
	instances  []int32      // memory for the list that the vectors share
}

// An Output is one metric of a job.
type Output struct {
	Vector *pdu.Vector // its Code is negative if the client may not have the metric
	Column int

	index     int // in Fetch.values
	metric    *Metric
	fault     error   // fails this metric alone
	onReply   func()  // if set, called when the values go into a reply
	instances []int32 // memory for a column that skips rows
}

// SingleInstance is the instance list of a metric that has a single value.
var SingleInstance = []int32{pcp.NoInstance}

// Run implements guard.Task.
func (j *Job) Run(ctx context.Context) error {
	if !j.overwrites || j.restricted {
		for i := range j.Outputs {
			j.Outputs[i].Vector.Empty()
		}
	}
	if j.restricted && !j.allow(client.From(ctx)) {
		return nil
	}
	return j.collector.Collect(ctx, j)
}

// allow refuses the metrics that c may not have, and reports whether any is left.
func (j *Job) allow(c *client.Client) (some bool) {
	for i := range j.Outputs {
		if out := &j.Outputs[i]; out.metric.Allow == nil || out.metric.Allow(c) {
			some = true
		} else {
			out.Vector.Code = pcp.ErrPermission
		}
	}
	return some
}

// refused reports whether the client may not have out. Testing restricted first
// saves reading every vector.
func (j *Job) refused(out *Output) bool { return j.restricted && out.Vector.Code < 0 }

// SetBytes makes a string or an aggregate the only value of out.
func (j *Job) SetBytes(out *Output, value string) {
	out.Vector.Empty()
	j.Fail(out, out.Vector.AddBytes(value))
	out.Vector.Instances = SingleInstance
}

// Fail fails one metric of j, unless err is nil.
func (j *Job) Fail(out *Output, err error) {
	if err != nil {
		out.fault = err
		j.unsettled.Store(true)
	}
}

// OnReply has f called if the values of out go into a reply.
func (j *Job) OnReply(out *Output, f func()) {
	out.onReply = f
	j.unsettled.Store(true)
}
