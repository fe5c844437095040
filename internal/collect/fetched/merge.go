package fetched

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

func compareID(i pcp.Instance, id int32) int { return cmp.Compare(i.ID, id) }

// WithGone adds to current those of earlier that it lacks. Both are in the order
// of their ids, and so is the result.
func WithGone(current, earlier []pcp.Instance) []pcp.Instance {
	var gone []pcp.Instance
	for _, instance := range earlier {
		if _, found := slices.BinarySearchFunc(current, instance.ID, compareID); !found {
			gone = append(gone, instance)
		}
	}
	if len(gone) == 0 {
		return current
	}
	// An instance with an id of its own may be back under another, as a process is
	// after a restart. PCP needs first words to differ, so the old one gets its id.
	taken := make(map[string]bool, len(current))
	for _, instance := range current {
		taken[firstWord(instance.Name)] = true
	}
	for _, instance := range gone {
		if taken[firstWord(instance.Name)] {
			instance.Name = "~" + strconv.Itoa(int(instance.ID)) + " " + instance.Name
		}
		current = append(current, instance)
	}
	slices.SortFunc(current, func(a, b pcp.Instance) int { return compareID(a, b.ID) })
	return current
}

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, " ")
	return word
}
