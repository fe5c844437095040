// Package pmns reads, edits and writes PCP's namespace files. A namespace is a list of leaves.
package pmns

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// A Leaf is a metric, or the root of a subtree whose names an agent serves itself.
type Leaf struct {
	Name                  string // in full
	Domain, Cluster, Item int
	Dynamic               bool // written DOMAIN:*:*; Cluster and Item are zero
}

// ID returns the id as a namespace file spells it.
func (l Leaf) ID() string {
	if l.Dynamic {
		return fmt.Sprintf("%d:*:*", l.Domain)
	}
	return fmt.Sprintf("%d:%d:%d", l.Domain, l.Cluster, l.Item)
}

// Top returns the first component of the name.
func (l Leaf) Top() string {
	top, _, _ := strings.Cut(l.Name, ".")
	return top
}

// Tops returns the distinct first components of the leaves' names, in order.
func Tops(leaves []Leaf) []string {
	var tops []string
	for _, l := range leaves {
		if !slices.Contains(tops, l.Top()) {
			tops = append(tops, l.Top())
		}
	}
	return tops
}

// Names returns the leaves' names.
func Names(leaves []Leaf) []string {
	names := make([]string, len(leaves))
	for i, l := range leaves {
		names[i] = l.Name
	}
	return names
}

// Roots returns the dynamic leaves with those names.
func Roots(names []string) (leaves []Leaf) {
	for _, name := range names {
		leaves = append(leaves, Leaf{Name: name, Dynamic: true})
	}
	return leaves
}

// In returns the leaves of one domain.
func In(leaves []Leaf, domain int) []Leaf {
	return slices.DeleteFunc(slices.Clone(leaves), func(l Leaf) bool { return l.Domain != domain })
}

// Same reports whether a and b have the same leaves, in any order.
func Same(a, b []Leaf) bool {
	byName := func(a, b Leaf) int { return strings.Compare(a.Name, b.Name) }
	return slices.Equal(slices.SortedFunc(slices.Values(a), byName), slices.SortedFunc(slices.Values(b), byName))
}

// Check returns an error for the first leaf that is invalid, or whose name overlaps an earlier one's.
func Check(leaves []Leaf) error {
	earlier := Set{}
	for _, l := range leaves {
		if err := l.check(earlier); err != nil {
			return err
		}
		earlier.add(l.Name)
	}
	return nil
}

func (l Leaf) check(earlier Set) error {
	_, defined := earlier[l.Name]
	switch {
	case !ident.ValidPath(l.Name):
		return fmt.Errorf("%q is not a metric name: each part is a letter followed by letters, digits or _", l.Name)
	case len(l.Name) > maxName:
		return fmt.Errorf("the name %.40s... is longer than %d bytes", l.Name, maxName)
	case strings.HasPrefix(l.Name, "root."):
		return fmt.Errorf("%s: a namespace file cannot hold a subtree named root", l.Name)
	case l.Domain < 0 || l.Domain > pcp.MaxDomain || l.Cluster < 0 || l.Cluster > pcp.MaxCluster || l.Item < 0 || l.Item > pcp.MaxItem:
		return fmt.Errorf("%s: id %s is out of range; the largest is %d:%d:%d", l.Name, l.ID(), pcp.MaxDomain, pcp.MaxCluster, pcp.MaxItem)
	case defined:
		return fmt.Errorf("%s is defined twice", l.Name)
	case earlier.Covers(l.Name):
		return fmt.Errorf("%s lies below another metric", l.Name)
	}
	return nil
}
