package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/answer"
	"github.com/pmdago/pmda/internal/refresh/trees"
	"github.com/pmdago/pmda/pcp"
)

// An assignment is one value of a store request, with its metric found.
type assignment struct {
	metric   *Metric
	instance pcp.Instance
	value    pcp.Value
}

// Store implements answer.Handler. It applies no value unless all pass their checks.
func (r *Registry) Store(ctx context.Context, samples []pcp.Sample) error {
	request, starting, err := r.begin(ctx)
	if err != nil {
		return err
	}
	if starting {
		return pcp.ErrAgain
	}
	assignments := make([]assignment, len(samples))
	for i, sample := range samples {
		if assignments[i], err = r.findTarget(ctx, request, sample); err != nil {
			return err
		}
	}
	for _, step := range []func(assignment, context.Context) error{assignment.check, assignment.apply} {
		for _, a := range assignments {
			deadline := request.Began.Add(request.Policy.Timeout)
			if time.Now().After(deadline) {
				return guard.ErrLate
			}
			err := request.Policy.Do(ctx, a.metric.Source.Guard, guard.Store, deadline, func(ctx context.Context) error {
				return a.storeError(step(a, ctx))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Registry) findTarget(ctx context.Context, request trees.Request, sample pcp.Sample) (assignment, error) {
	var d inDomView
	r.mu.Lock()
	m := r.byID[r.localID(sample.PMID)]
	if m != nil && m.source.inDom != nil {
		d = m.source.inDom.view(request)
	}
	r.mu.Unlock()

	a := assignment{metric: m, instance: pcp.Instance{ID: sample.Instance}, value: sample.Value}
	switch {
	case m == nil:
		return a, pcp.ErrPMID
	case m.Store.Apply == nil:
		return a, pcp.ErrPermission
	case d.cache == nil && sample.Instance == pcp.NoInstance:
		return a, nil
	case d.cache == nil:
		return a, pcp.ErrInstance
	}
	entry, _ := d.cache.ByID(sample.Instance)
	if !entry.Active {
		if err := r.collectRows(ctx, d); err != nil {
			return a, err
		}
		if entry, _ = d.cache.ByID(sample.Instance); !entry.Active {
			return a, pcp.ErrInstance
		}
	}
	a.instance.Name = entry.Name
	return a, nil
}

func (a assignment) check(ctx context.Context) error {
	if allow := a.metric.Allow; allow != nil && !allow(client.From(ctx)) {
		return pcp.ErrPermission
	}
	return a.metric.Store.Check(ctx, a.instance, a.value)
}

func (a assignment) apply(ctx context.Context) error {
	return a.metric.Store.Apply(ctx, a.instance, a.value)
}

// storeError gives a callback's error the code that clients expect of a store.
func (a assignment) storeError(err error) error {
	if err == nil || !errors.Is(answer.Code(err), pcp.ErrGeneric) {
		return err
	}
	return fmt.Errorf("store to %s: %w: %w", a.metric.Name, pcp.ErrBadStore, err)
}
