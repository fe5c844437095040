package trees

import (
	"context"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/client"
	"github.com/pmdago/pmda/internal/override"
)

// A client asks about names and instances with one request after another, often
// thousands of them. If each refreshed the tree that it concerns, slow trees would
// cost the client the sum of their times, and pmcd would serve nobody meanwhile.
const (
	// waitBudget is how long a client waits for refreshes before it is spared them.
	waitBudget = 250 * time.Millisecond
	// A wait is forgotten over this many times its length.
	forgetFactor = 20
)

// clientWaits is the time that one client has lately waited for refreshes.
type clientWaits struct {
	mu        sync.Mutex // guards the fields below
	since     time.Time  // when the first wait that still counts began
	forgotten time.Time  // when none will count any more
}

// overBudget returns when the waits began, if they add up to more than the budget.
func (w *clientWaits) overBudget() (since time.Time, over bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.since, time.Until(w.forgotten) > waitBudget*forgetFactor
}

// add counts a wait that began at the given time and has just ended.
func (w *clientWaits) add(began time.Time, wasOver bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if !wasOver {
		w.since = began
	}
	if w.forgotten.Before(now) {
		w.forgotten = now
	}
	w.forgotten = w.forgotten.Add(now.Sub(began) * forgetFactor)
}

// RefreshForMetadata is Refresh for a request other than a fetch. For a client
// that has used up its budget of waiting, any refresh since then is recent enough.
// If it still needs one, all trees are refreshed at once, so that it needs no more.
func (s *Set) RefreshForMetadata(ctx context.Context, request Request, scope Scope) (firstSuccess bool) {
	if !s.anyDue(scope) {
		return false
	}
	waits, began := client.Local[clientWaits](client.From(ctx), s), time.Now()
	since, over := waits.overBudget()
	if over && !override.From(ctx).AlwaysRefresh {
		if scope.freshSince = since; !s.anyDue(scope) {
			return false
		}
		scope.below = new(string) // Everything lies below the empty name.
	}
	defer waits.add(began, over)
	return s.Refresh(ctx, request, scope)
}

func (s *Set) anyDue(scope Scope) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for t := range scope.trees(s) {
		if scope.tooOld(t) {
			return true
		}
	}
	return false
}
