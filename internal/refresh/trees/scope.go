package trees

import (
	"iter"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
)

// ShortAge is the age up to which a refresh serves a request that does not need
// the very latest data. It spares a burst of requests a refresh each.
const ShortAge = time.Second

// A Scope picks the trees that a request needs, and says how old their last
// refresh may be. It holds names rather than trees, because a refresh may add trees.
type Scope struct {
	MaxAge time.Duration

	prefixes map[string]bool // the trees with these prefixes,
	below    *string         // and those at or below this name, if it is not nil

	freshSince time.Time // if not zero, any refresh since then is recent enough
}

// tooOld reports whether t needs a refresh. The set's lock must be held.
func (s *Scope) tooOld(t *Tree) bool {
	return time.Since(t.refreshed) >= s.MaxAge && (s.freshSince.IsZero() || t.refreshed.Before(s.freshSince))
}

// All returns the scope of every tree.
func All(maxAge time.Duration) Scope { return Around("", maxAge) }

// Around returns the scope of the trees above, at and below name.
func Around(name string, maxAge time.Duration) Scope {
	s := Scope{MaxAge: maxAge, below: &name}
	s.AddAbove(name)
	return s
}

// AddAbove adds the trees that name lies below.
func (s *Scope) AddAbove(name string) {
	for parent := range ident.Parents(name) {
		if s.prefixes[parent] {
			return // The rest were added with it.
		}
		if s.prefixes == nil {
			s.prefixes = map[string]bool{}
		}
		s.prefixes[parent] = true
	}
}

func (s *Scope) has(t *Tree) bool {
	return s.prefixes[t.Prefix] || s.below != nil && ident.Within(t.Prefix, *s.below)
}

// trees yields the trees of set that are in s. The set's lock must be held.
func (s *Scope) trees(set *Set) iter.Seq[*Tree] {
	return func(yield func(*Tree) bool) {
		for prefix := range s.prefixes {
			if t := set.byPrefix[prefix]; t != nil && !yield(t) {
				return
			}
		}
		if s.below != nil {
			set.within(*s.below)(yield)
		}
	}
}
