package install

import "strings"

// A nameSet maps names to true, and the subtrees above them to false.
type nameSet map[string]bool

func newNameSet(names []string) nameSet {
	set := nameSet{}
	for _, name := range names {
		set[name] = true
		for above := parentName(name); above != "" && !set[above]; above = parentName(above) {
			set[above] = false
		}
	}
	return set
}

// overlaps reports whether name is in the set, or lies above or below one that is.
func (s nameSet) overlaps(name string) bool {
	_, found := s[name]
	for above := parentName(name); above != "" && !found; above = parentName(above) {
		found = s[above]
	}
	return found
}

func parentName(name string) string { return name[:max(0, strings.LastIndexByte(name, '.'))] }
