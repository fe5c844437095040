// Package collect carries out one fetch, from the request to the reply:
//
//	decode, refresh trees, plan, collect, settle, encode
//
// A registry says what to call, through [Sources], and is not called again
// once the plan is made.
package collect

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A Fetch is the life of one fetch, and keeps its memory for the next. It has no
// exported field, because pmda.Fetch is defined as this type.
//
// A session calls Decode, and then Start or StartHandler. It makes the Calls, and
// lastly calls Finish and Encode. Only the Calls may overlap the later steps.
type Fetch struct {
	request  pdu.Fetch
	profile  *Profile
	ids      []pcp.PMID       // the request's, without repeats
	values   []Values         // one for each of ids
	index    map[pcp.PMID]int // into ids
	repeated bool             // ids are those of the last request

	client *client.Client
	policy *guard.Policy
	calls  *guard.Batch // that of plan, or handlerCall

	targets     []Target // one for each of ids
	plan        *plan
	nonTree     *backgroundPlan // nil unless sources are running while trees are refreshed
	handlerCall guard.Batch

	// routine says that the last fetch's plan has run again with no fault, so the
	// list of vectors in result still holds.
	routine bool
	result  pdu.Result
	gather  pdu.Gather
}

// Start refreshes trees and plans the calls of sources that f needs.
func (f *Fetch) Start(c *client.Client, sources Sources, policy *guard.Policy, began time.Time) {
	f.client, f.policy, f.routine = c, policy, true
	f.calls = f.prepare(c.BeginFetch(policy, began.Add(policy.Timeout)), sources, policy, began)
}

// StartHandler plans a single call, of an author's handler that fills in f.
func (f *Fetch) StartHandler(c *client.Client, handler guard.Task, g *guard.Guard, policy *guard.Policy, began time.Time) {
	deadline := policy.HandlerDeadline(began)
	f.client, f.policy, f.calls, f.routine = c, policy, &f.handlerCall, false
	for i := range f.values {
		f.values[i].Clear()
	}
	f.calls.Clear()
	f.calls.Add(g, handler)
	f.calls.Reset(c.BeginFetch(policy, deadline), policy, guard.Fetch, began, deadline)
}

// Calls returns the planned calls, for the session to make.
func (f *Fetch) Calls() *guard.Batch { return f.calls }

// Finish waits for the calls, until the deadline at most, and gives each metric
// its outcome. An error is a handler's, and fails the whole fetch.
func (f *Fetch) Finish() error {
	late := f.calls.Wait()
	if f.calls == &f.handlerCall {
		f.client.EndFetch(late)
		return f.handlerCall.Err(0)
	}
	f.client.EndFetch(f.settle(f.policy) || late)
	return nil
}

// Reusable reports, after Finish, whether f may serve the next request. If not,
// a goroutine that was left behind can still touch it.
func (f *Fetch) Reusable() bool { return f.calls != &f.handlerCall || f.handlerCall.Reusable() }

// Collect fills in f from sources, for a handler that wraps a registry. It
// returns within the policy's timeout, whatever the collectors do.
func (f *Fetch) Collect(ctx context.Context, sources Sources, policy *guard.Policy) {
	began := time.Now()
	ctx, cancel := policy.Context(ctx, began.Add(policy.Timeout))
	defer cancel()
	f.prepare(ctx, sources, policy, began).Run()
	f.settle(policy)
}

// prepare returns the calls that f needs, none of them started.
func (f *Fetch) prepare(ctx context.Context, sources Sources, policy *guard.Policy, began time.Time) *guard.Batch {
	if f.plan == nil {
		f.plan = new(plan)
	}
	if !f.repeated || !f.plan.holds(sources.Version(), f.profile) {
		f.replan(ctx, sources, policy, began)
	}
	return f.plan.ready(ctx, policy, began)
}

func (f *Fetch) replan(ctx context.Context, sources Sources, policy *guard.Policy, began time.Time) {
	f.routine, f.targets = false, resize(f.targets, len(f.ids))
	defer clear(f.targets)
	version, needsTrees := sources.Resolve(ctx, f.ids, f.targets)
	if !needsTrees {
		if complete := f.plan.build(f, nil); complete {
			f.plan.version, f.plan.profile = version, f.profile
		}
		return
	}
	// Sources that need no tree run during the refresh, so that a slow tree takes
	// none of their time.
	var rest func(int) bool
	if independent := independentOfTrees(f.targets); independent != nil {
		f.nonTree = &backgroundPlan{}
		f.nonTree.build(f, func(i int) bool { return independent[i] })
		f.nonTree.start(ctx, policy, began)
		rest = func(i int) bool { return !independent[i] }
	}
	sources.RefreshTrees(ctx, f.ids, began)
	sources.Resolve(ctx, f.ids, f.targets)
	f.plan.build(f, rest)
}

// settle follows the wait for the calls from prepare. It reports whether a
// source outside the trees was late.
func (f *Fetch) settle(policy *guard.Policy) (late bool) {
	if f.nonTree != nil {
		late = <-f.nonTree.late
		f.nonTree.settle(f.values, policy.Log)
		f.nonTree = nil
	}
	f.routine = f.plan.settle(f.values, policy.Log) && f.routine
	if !f.plan.batch.Reusable() {
		f.plan = nil
	}
	return late
}
