package pmda

import (
	"context"
	"math"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ident"
)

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

// A refresher refreshes the trees of one request.
type refresher struct {
	registry *Registry
	wanted   demand
	call     func(*tree) error

	running    map[*tree]bool // true until it ends
	awaited    map[*tree]bool // by the trees within it
	treesAdded uint64         // as of the last search
	ended      chan refreshed
	pending    int
}

type refreshed struct {
	tree *tree
	err  error
}

// refresh brings trees up to date for a request. The lock must not be held.
func (r *Registry) refresh(ctx context.Context, policy *guard.Policy, began time.Time, wanted demand) {
	deadline := began.Add(policy.Timeout * 3 / 4)
	x := refresher{registry: r, wanted: wanted, running: map[*tree]bool{}, awaited: map[*tree]bool{}, ended: make(chan refreshed)}
	x.call = func(t *tree) error {
		if time.Now().After(deadline) {
			return guard.ErrLate // through no fault of its own
		}
		return policy.Do(ctx, t.guard, guard.Fetch, deadline, func(ctx context.Context) error { return t.refresh(ctx, r) })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	firstSuccess := false
	for x.startDue(); x.pending > 0; x.pending-- {
		r.mu.Unlock()
		outcome := <-x.ended
		r.mu.Lock()
		t := outcome.tree
		t.refreshed, t.err, x.running[t] = time.Now(), outcome.err, false
		if t.err == nil && !t.succeeded {
			t.succeeded, firstSuccess = true, true
		}
		if x.awaited[t] || x.treesAdded != r.treesAdded {
			x.startDue()
		}
	}
	if firstSuccess {
		r.retireAwaited()
	}
}

// startDue starts each tree that is due and need not wait for the one around it.
func (x *refresher) startDue() {
	x.treesAdded = x.registry.treesAdded
	for _, t := range x.registry.trees {
		if !x.due(t) {
			continue
		}
		if outer := x.registry.treeAbove(t.prefix); outer != nil && (x.running[outer] || x.due(outer)) {
			x.awaited[outer] = true
			continue
		}
		x.running[t] = true
		x.pending++
		go func() { x.ended <- refreshed{t, x.call(t)} }()
	}
}

func (x *refresher) due(t *tree) bool {
	if _, started := x.running[t]; started {
		return false
	}
	age := x.wanted(t.prefix)
	return age != whatever && time.Since(t.refreshed) >= age
}
