package pmda

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/pcp"
)

// An assignment is one value of a store request, with its metric found.
type assignment struct {
	metric   *metric
	instance pcp.Instance
	value    pcp.Value
}

// Store implements [Handler]. It applies no value unless all pass their checks.
func (r *Registry) Store(ctx context.Context, samples []pcp.Sample) error {
	began := time.Now()
	policy, starting, err := r.enter(ctx)
	if err != nil {
		return err
	}
	if starting {
		return pcp.ErrAgain
	}
	assignments := make([]assignment, len(samples))
	for i, sample := range samples {
		if assignments[i], err = r.resolve(ctx, began, sample); err != nil {
			return err
		}
	}
	for _, step := range []func(assignment, context.Context) error{assignment.check, assignment.apply} {
		for _, a := range assignments {
			deadline := began.Add(policy.Timeout)
			if time.Now().After(deadline) {
				return guard.ErrLate
			}
			err := policy.Do(ctx, a.metric.source.guard, guard.Store, deadline, func(ctx context.Context) error {
				return a.refusal(step(a, ctx))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Registry) resolve(ctx context.Context, began time.Time, sample pcp.Sample) (assignment, error) {
	r.mu.Lock()
	m, s := r.byID[r.localID(sample.PMID)], survey{began: began}
	if m != nil && m.source.inDom != nil {
		s.cache, s.tables = m.source.inDom.cache, m.source.inDom.tables
	}
	r.mu.Unlock()

	a := assignment{metric: m, instance: pcp.Instance{ID: sample.Instance}, value: sample.Value}
	switch {
	case m == nil:
		return a, pcp.ErrPMID
	case m.store.apply == nil:
		return a, pcp.ErrPermission
	case s.cache == nil && sample.Instance == pcp.NoInstance:
		return a, nil
	case s.cache == nil:
		return a, pcp.ErrInstance
	}
	entry, _ := s.cache.ByID(sample.Instance)
	if !entry.Active {
		if err := r.relist(ctx, s, false); err != nil {
			return a, err
		}
		if entry, _ = s.cache.ByID(sample.Instance); !entry.Active {
			return a, pcp.ErrInstance
		}
	}
	a.instance.Name = entry.Name
	return a, nil
}

func (a assignment) check(ctx context.Context) error {
	if allow := a.metric.Allow; allow != nil && !allow(ClientFrom(ctx)) {
		return pcp.ErrPermission
	}
	return a.metric.store.check(ctx, a.instance, a.value)
}

func (a assignment) apply(ctx context.Context) error {
	return a.metric.store.apply(ctx, a.instance, a.value)
}

// refusal gives a callback's error the code that clients expect of a store.
func (a assignment) refusal(err error) error {
	if err == nil || !errors.Is(codeFor(err), pcp.ErrGeneric) {
		return err
	}
	return fmt.Errorf("store to %s: %w: %w", a.metric.Name, pcp.ErrBadStore, err)
}
