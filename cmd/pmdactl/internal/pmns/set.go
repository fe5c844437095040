package pmns

import "github.com/pmdago/pmda/internal/protocol/ident"

// A Set holds metrics and subtrees. It maps each to true, and the subtrees above them to false.
type Set map[string]bool

// NewSet returns the set of the names.
func NewSet(names ...string) Set {
	set := Set{}
	for _, name := range names {
		set.add(name)
	}
	return set
}

func (s Set) add(name string) {
	s[name] = true
	for above := range ident.Parents(name) {
		if _, known := s[above]; known {
			break
		}
		s[above] = false
	}
}

// Covers reports whether name is in the set, or lies below a name that is.
func (s Set) Covers(name string) bool {
	for above := range ident.Parents(name) {
		if s[above] {
			return true
		}
	}
	return s[name]
}

// Overlaps reports whether name is in the set, or lies above or below a name that is.
func (s Set) Overlaps(name string) bool {
	_, found := s[name]
	return found || s.Covers(name)
}

// SetOf returns the set of the leaves' names.
func SetOf(leaves []Leaf) Set { return NewSet(Names(leaves)...) }
