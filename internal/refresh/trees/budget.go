package trees

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/guard/override"
	"github.com/pmdago/pmda/pcp"
)

// A tool such as pminfo makes one request after another, often thousands of them.
// If each waited for the tree that it concerns, slow trees would cost the client
// the sum of their times, and pmcd would serve nobody meanwhile.
const (
	// waitBudget is how long a client waits for refreshes before it is spared them.
	waitBudget = 250 * time.Millisecond
	// A wait is forgotten over this many times its length.
	forgetFactor = 20
)

// A budget is the time that one client has lately waited for refreshes.
type budget struct {
	mu        sync.Mutex // guards the fields below
	since     time.Time  // when the wait began that went over the budget
	forgotten time.Time  // when no wait will count any more

	sampling bool              // whether the client has fetched some metric twice
	fetched  map[pcp.PMID]bool // nil once it has
}

func (s *Set) budgetOf(ctx context.Context) *budget { return client.Local[budget](client.From(ctx), s) }

// exceeded returns when the waits began, if they add up to more than the budget.
func (b *budget) exceeded() (since time.Time, over bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.since, time.Until(b.forgotten) > waitBudget*forgetFactor
}

// add counts a wait that began at the given time and has just ended.
func (b *budget) add(began time.Time, wasOver bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if !wasOver {
		b.since = began
	}
	if b.forgotten.Before(now) {
		b.forgotten = now
	}
	b.forgotten = b.forgotten.Add(now.Sub(began) * forgetFactor)
}

// noteFetch reports whether the client has now fetched some metric twice.
func (b *budget) noteFetch(ids []pcp.PMID) (sampling bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sampling || slices.ContainsFunc(ids, func(id pcp.PMID) bool { return b.fetched[id] }) {
		b.sampling, b.fetched = true, nil
		return true
	}
	if b.fetched == nil {
		b.fetched = make(map[pcp.PMID]bool, len(ids))
	}
	for _, id := range ids {
		b.fetched[id] = true
	}
	return false
}

// RefreshForFetch refreshes trees for a fetch of ids. The waits of a client that samples
// are not counted, as each sample needs new values however long they take.
func (s *Set) RefreshForFetch(ctx context.Context, request Request, ids []pcp.PMID, scopes ...Scope) (firstSuccess bool) {
	fetch := Fetch{Done: ctx.Done()}
	if b := s.budgetOf(ctx); !b.noteFetch(ids) {
		_, over := b.exceeded()
		defer b.add(time.Now(), over)
		fetch.OverBudget = over && !override.From(ctx).AlwaysRefresh
	}
	return s.refresh(context.WithValue(ctx, fetchKey{}, fetch), request, scopes...)
}

// A Fetch is what a tree that reads ahead needs to know of the fetch that it serves.
type Fetch struct {
	// Done is closed when the values have been collected.
	Done <-chan struct{}
	// OverBudget says that the client has used up its budget of waiting, and has fetched
	// no metric twice. It is probably going through the namespace in batches.
	OverBudget bool
}

type fetchKey struct{}

// FetchOf returns the fetch that a refresh serves, or for another request the zero Fetch.
func FetchOf(ctx context.Context) Fetch {
	fetch, _ := ctx.Value(fetchKey{}).(Fetch)
	return fetch
}

// RefreshForMetadata refreshes trees for a request other than a fetch. For a client
// that has used up its budget of waiting, any refresh since then is recent enough.
// If it still needs one, all trees are refreshed at once, so that it needs no more.
func (s *Set) RefreshForMetadata(ctx context.Context, request Request, scope Scope) (firstSuccess bool) {
	if !s.anyDue(scope) {
		return false
	}
	b, began := s.budgetOf(ctx), time.Now()
	since, over := b.exceeded()
	if over && !override.From(ctx).AlwaysRefresh {
		if scope.freshSince = since; !s.anyDue(scope) {
			return false
		}
		scope.below = new(string) // Everything lies below the empty name.
	}
	defer b.add(began, over)
	return s.refresh(ctx, request, scope)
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
