package install

import "github.com/pmdago/pmda/internal/protocol/ident"

// A nameSet maps names to true, and the subtrees above them to false.
type nameSet map[string]bool

func newNameSet(names []string) nameSet {
	set := nameSet{}
	for _, name := range names {
		set[name] = true
		for above := range ident.Parents(name) {
			if set[above] {
				break
			}
			set[above] = false
		}
	}
	return set
}

// overlaps reports whether name is in the set, or lies above or below one that is.
func (s nameSet) overlaps(name string) bool {
	for above := range ident.Parents(name) {
		if s[above] {
			return true
		}
	}
	_, found := s[name]
	return found
}
