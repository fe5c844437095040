package pmda

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ident"
)

// A Tree is a [Source] for a part of the namespace whose metrics are found at
// run time, as when another program's metrics are relayed.
type Tree struct {
	// Prefix is the name that the metrics lie below. Trees may nest.
	Prefix string

	// Refresh reads the latest data, and registers and unregisters sources below
	// Prefix to match. It is called before each fetch of a metric there, and when
	// a client walks those names or asks about one that is unknown.
	//
	// Trees are refreshed side by side, the outer ones first, within three
	// quarters of [Agent.Timeout]. If one fails or is late, so do the metrics for
	// which it is the nearest tree.
	//
	// A metric that is unregistered here leaves the listings, but is still
	// described, with no values, to a client that asks for it by name.
	Refresh func(context.Context, *Registry) error

	// Close, if set, is called by [Registry.Unregister] when it has removed the
	// tree, to unregister what Refresh registered. Unlike other callbacks, it may
	// overlap a call of Refresh.
	Close func(*Registry)

	_ struct{}
}

// tree is a Tree as the registry holds it, under the registry's lock.
type tree struct {
	prefix  string
	refresh func(context.Context, *Registry) error
	close   func(*Registry)
	guard   *guard.Guard

	refreshed time.Time
	err       error // of the last refresh
	succeeded bool  // ever
}

func (t *Tree) declare() (*source, error) {
	if t.Refresh == nil {
		return nil, fmt.Errorf("tree %q has no Refresh function", t.Prefix)
	}
	src := &source{}
	src.guard.Name, src.tree = t.Prefix, &tree{prefix: t.Prefix, refresh: t.Refresh, close: t.Close, guard: &src.guard}
	return src, nil
}

func (r *Registry) addTree(t *tree) error {
	if err := checkName(t.prefix, r.treeAbove(t.prefix) != nil); err != nil {
		return fmt.Errorf("tree %q: %w", t.prefix, err)
	}
	if r.trees[t.prefix] != nil {
		return fmt.Errorf("tree %q: %w: it is registered already", t.prefix, ErrConflict)
	}
	r.trees[t.prefix] = t
	return nil
}

// treeAbove returns the nearest tree that name lies below, or nil.
func (r *Registry) treeAbove(name string) *tree {
	if len(r.trees) > 0 {
		for parent := range ident.Parents(name) {
			if t := r.trees[parent]; t != nil {
				return t
			}
		}
	}
	return nil
}

// A demand says, for the tree with a prefix, how old its data may be.
type demand func(prefix string) time.Duration

const (
	current  time.Duration = 0
	recent                 = time.Second // spares a burst of requests a refresh each
	whatever time.Duration = math.MaxInt64
)

func demandAll(age time.Duration) demand { return func(string) time.Duration { return age } }

// demandAround concerns the trees above and below name.
func demandAround(name string, age time.Duration) demand {
	return func(prefix string) time.Duration {
		if ident.Within(name, prefix) || ident.Within(prefix, name) {
			return age
		}
		return whatever
	}
}

// refresh brings trees up to date for a request. It goes in rounds, since an
// outer tree may register inner ones. The lock must not be held.
func (r *Registry) refresh(ctx context.Context, policy *guard.Policy, began time.Time, wanted demand) {
	deadline := began.Add(policy.Timeout * 3 / 4)
	done := map[*tree]bool{}
	due := func(t *tree) bool {
		if t == nil || done[t] {
			return false
		}
		age := wanted(t.prefix)
		return age != whatever && time.Since(t.refreshed) >= age
	}
	for {
		round := r.outermost(due)
		if len(round) == 0 {
			return
		}
		outcomes := r.refreshRound(ctx, policy, began, deadline, round)
		r.mu.Lock()
		firstSuccess := false
		for i, t := range round {
			t.refreshed, t.err, done[t] = time.Now(), outcomes[i], true
			if t.err == nil && !t.succeeded {
				t.succeeded, firstSuccess = true, true
			}
		}
		if firstSuccess {
			r.retireAwaited()
		}
		r.mu.Unlock()
	}
}

// outermost returns the trees that are due and lie in no other that is.
func (r *Registry) outermost(due func(*tree) bool) (round []*tree) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.trees {
		if due(t) && !due(r.treeAbove(t.prefix)) {
			round = append(round, t)
		}
	}
	return round
}

func (r *Registry) refreshRound(ctx context.Context, policy *guard.Policy, began, deadline time.Time, round []*tree) []error {
	outcomes := make([]error, len(round))
	if time.Now().After(deadline) {
		for i := range outcomes {
			outcomes[i] = guard.ErrLate
		}
		return outcomes
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var batch guard.Batch
	batch.Reset(ctx, policy, guard.Fetch, began, deadline)
	for _, t := range round {
		batch.Add(t.guard, guard.Func(func(ctx context.Context) error { return t.refresh(ctx, r) }))
	}
	batch.Spread()
	batch.Wait()
	for i := range outcomes {
		outcomes[i] = batch.Err(i)
	}
	return outcomes
}
