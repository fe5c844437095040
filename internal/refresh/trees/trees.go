// Package trees keeps the parts of a namespace whose metrics are found at run
// time, and decides which of them a request must refresh, and in what order.
package trees

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/refresh"
)

// A Tree is one such part.
type Tree struct {
	Prefix  string
	Guard   *guard.Guard
	refresh func(context.Context) error
	job     refresh.Job[*client.Client] // its result is the client that it ran for

	// The lock of the Set guards the fields below.
	next      call      // for the job's next run
	refreshed time.Time // when a request last took its outcome
	status    Status
}

// Status is how the refreshes of a tree have gone.
type Status struct {
	Err       error // of the last one
	Succeeded bool  // any one so far
}

// New returns a tree that is refreshed by a call of f under g.
func New(prefix string, g *guard.Guard, f func(context.Context) error) *Tree {
	return &Tree{Prefix: prefix, Guard: g, refresh: f}
}

// A Set holds the trees of one registry. The zero Set is empty. It is safe for
// concurrent use, and calls nothing while it holds its lock.
type Set struct {
	mu       sync.Mutex // guards the fields below, and the state of each Tree
	byPrefix map[string]*Tree
	added    uint64 // counts the calls of Add
}

// onDemand leaves it to each request to say how old a refresh may be, and to the guard
// to set its deadline.
var onDemand = refresh.Policy{OnDemand: true}

// Add adds t, and reports whether its prefix was free.
func (s *Set) Add(t *Tree) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPrefix[t.Prefix] != nil {
		return false
	}
	if s.byPrefix == nil {
		s.byPrefix = map[string]*Tree{}
	}
	t.job.Run = func(ctx context.Context) (*client.Client, error) { return s.run(ctx, t) }
	t.job.Reset(onDemand)
	s.byPrefix[t.Prefix] = t
	s.added++
	return true
}

// Remove removes t if it is there. A refresh of t that is in progress has its
// context cancelled, and no other starts.
func (s *Set) Remove(t *Tree) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPrefix[t.Prefix] != t {
		return
	}
	delete(s.byPrefix, t.Prefix)
	t.job.Reset(onDemand)
}

// Empty reports whether there are no trees.
func (s *Set) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byPrefix) == 0
}

// Above returns the status of the nearest tree that name lies below, if there is one.
func (s *Set) Above(name string) (status Status, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.above(name); t != nil {
		return t.status, true
	}
	return status, false
}

func (s *Set) above(name string) *Tree {
	if len(s.byPrefix) > 0 {
		for parent := range ident.Parents(name) {
			if t := s.byPrefix[parent]; t != nil {
				return t
			}
		}
	}
	return nil
}

// Errors returns the errors of the last refresh of the trees that could hold
// name, or names below it.
func (s *Set) Errors(name string) (errs []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.above(name); t != nil && t.status.Err != nil {
		errs = append(errs, t.status.Err)
	}
	for t := range s.within(name) {
		if t.status.Err != nil {
			errs = append(errs, t.status.Err)
		}
	}
	return errs
}

// within yields the trees at or below name.
func (s *Set) within(name string) iter.Seq[*Tree] {
	return func(yield func(*Tree) bool) {
		for prefix, t := range s.byPrefix {
			if ident.Within(prefix, name) && !yield(t) {
				return
			}
		}
	}
}
