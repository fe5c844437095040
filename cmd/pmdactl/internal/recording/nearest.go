package recording

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Nearest returns a sentence with the three names that are most like name, each cut to its depth.
func Nearest(name string, names []string) string {
	name = name[:min(len(name), 200)] // The work grows with its length.
	depth, distances := strings.Count(name, ".")+1, map[string]int{}
	for _, other := range names {
		parts := strings.Split(other, ".")
		other = strings.Join(parts[:min(depth, len(parts))], ".")
		if _, known := distances[other]; !known {
			distances[other] = 0
			for _, change := range udiff.Strings(name, other) {
				distances[other] += max(change.End-change.Start, len(change.New))
			}
		}
	}
	nearest := slices.SortedFunc(maps.Keys(distances), func(a, b string) int { return cmp.Or(distances[a]-distances[b], strings.Compare(a, b)) })
	return "The nearest names are: " + strings.Join(nearest[:min(3, len(nearest))], ", ")
}
