package trees

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard"
)

// A Request is the request from pmcd for which trees are refreshed.
type Request struct {
	Policy *guard.Policy
	Began  time.Time
}

// deadline leaves a quarter of the request's time, or at most half a second, to
// the sources within the trees.
func (r Request) deadline() time.Time {
	return r.Began.Add(r.Policy.Timeout - min(r.Policy.Timeout/4, 500*time.Millisecond))
}

// refresh refreshes the trees of the scopes that are too old, side by side, and
// each after the one around it. It reports whether one of them has succeeded for
// the first time.
func (s *Set) refresh(ctx context.Context, request Request, scopes ...Scope) (firstSuccess bool) {
	r := &round{set: s, request: request, scopes: scopes, running: map[*Tree]bool{}, awaited: map[*Tree]bool{}}
	s.mu.Lock()
	r.startDue(ctx)
	s.mu.Unlock()
	r.updates.Wait()
	return r.firstSuccess
}

// A round is one call of refresh. The lock of the set guards it.
type round struct {
	set     *Set
	request Request
	scopes  []Scope
	updates sync.WaitGroup

	running      map[*Tree]bool // false once it has ended, and absent until it starts
	awaited      map[*Tree]bool // trees within it wait for it to end
	added        uint64         // the set's count when startDue last looked
	firstSuccess bool
}

// startDue starts each tree that is due and need not wait for the one around it.
func (r *round) startDue(ctx context.Context) {
	r.added = r.set.added
	for i := range r.scopes {
		for t := range r.scopes[i].trees(r.set) {
			if !r.due(t) {
				continue
			}
			if outer := r.set.above(t.Prefix); outer != nil && (r.running[outer] || r.due(outer)) {
				r.awaited[outer] = true
				continue
			}
			r.running[t] = true
			r.updates.Go(func() { r.update(ctx, t) })
		}
	}
}

func (r *round) due(t *Tree) bool {
	_, started := r.running[t]
	return !started && slices.ContainsFunc(r.scopes, func(s Scope) bool { return s.tooOld(t) && s.has(t) })
}

func (r *round) update(ctx context.Context, t *Tree) {
	err := r.set.update(ctx, r.request, t)
	r.set.mu.Lock()
	defer r.set.mu.Unlock()
	r.firstSuccess = r.firstSuccess || err == nil && !t.status.Succeeded
	t.refreshed, t.status = time.Now(), Status{Err: err, Succeeded: t.status.Succeeded || err == nil}
	if r.running[t] = false; r.added != r.set.added || r.awaited[t] {
		r.startDue(ctx)
	}
}
