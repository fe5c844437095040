package recording

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Nearest returns a sentence with the three names that are most like name, each cut to its depth.
func Nearest(name string, names []string) string {
	name = name[:min(len(name), 200)] // The work grows with its length.
	depth, distances := strings.Count(name, ".")+1, map[string]int{}
	for _, other := range names {
		parts := strings.Split(other, ".")
		other = strings.Join(parts[:min(depth, len(parts))], ".")
		if _, known := distances[other]; !known {
			distances[other] = editDistance(name, other)
		}
	}
	nearest := slices.SortedFunc(maps.Keys(distances), func(a, b string) int { return cmp.Or(distances[a]-distances[b], strings.Compare(a, b)) })
	return "The nearest names are: " + strings.Join(nearest[:min(3, len(nearest))], ", ")
}

// editDistance is Levenshtein's.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		replace := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				replace++
			}
			replace, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
