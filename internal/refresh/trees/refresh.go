package trees

import (
	"context"
	"slices"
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
	r := round{set: s, request: request, scopes: scopes}
	for r.startDue(ctx); r.pending > 0; r.pending-- {
		outcome := <-r.ended
		first, setChanged := r.record(outcome)
		firstSuccess = firstSuccess || first
		if setChanged || r.awaited[outcome.tree] {
			r.startDue(ctx)
		}
	}
	return firstSuccess
}

// A round is one call of refresh. Only the goroutine that made it uses its fields.
type round struct {
	set     *Set
	request Request
	scopes  []Scope

	running map[*Tree]bool // false once it has ended, and absent until it starts
	awaited map[*Tree]bool // trees within it wait for it to end
	added   uint64         // the set's count when startDue last looked
	ended   chan outcome
	pending int
}

type outcome struct {
	tree *Tree
	err  error
}

// startDue starts each tree that is due and need not wait for the one around it.
func (r *round) startDue(ctx context.Context) {
	r.set.mu.Lock()
	defer r.set.mu.Unlock()
	r.added = r.set.added
	for i := range r.scopes {
		for t := range r.scopes[i].trees(r.set) {
			if !r.due(t) {
				continue
			}
			if r.ended == nil {
				r.running, r.awaited, r.ended = map[*Tree]bool{}, map[*Tree]bool{}, make(chan outcome)
			}
			if outer := r.set.above(t.Prefix); outer != nil && (r.running[outer] || r.due(outer)) {
				r.awaited[outer] = true
				continue
			}
			r.running[t] = true
			r.pending++
			go func(set *Set, request Request, ended chan<- outcome) {
				ended <- outcome{t, set.update(ctx, request, t)}
			}(r.set, r.request, r.ended)
		}
	}
}

func (r *round) due(t *Tree) bool {
	if _, started := r.running[t]; started {
		return false
	}
	return slices.ContainsFunc(r.scopes, func(s Scope) bool { return s.tooOld(t) && s.has(t) })
}

func (r *round) record(o outcome) (firstSuccess, setChanged bool) {
	r.set.mu.Lock()
	defer r.set.mu.Unlock()
	t := o.tree
	firstSuccess = o.err == nil && !t.status.Succeeded
	t.refreshed, t.status = time.Now(), Status{Err: o.err, Succeeded: t.status.Succeeded || firstSuccess}
	r.running[t] = false
	return firstSuccess, r.added != r.set.added
}
