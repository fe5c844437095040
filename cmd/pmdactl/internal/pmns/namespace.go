// Package pmns reads, edits and writes PCP's namespace files.
package pmns

import (
	"bytes"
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

// A Namespace is a tree of names that remembers their order.
// The zero value is empty. It is not safe for concurrent use.
type Namespace struct{ root node }

type node struct {
	name     string // the last component
	leaf     *Leaf  // nil for a subtree
	children []*node
	byName   map[string]*node
}

// child returns the child of that name, which it adds as a subtree if need be.
func (n *node) child(name string) (c *node, added bool) {
	if c := n.byName[name]; c != nil {
		return c, false
	}
	if n.byName == nil {
		n.byName = map[string]*node{}
	}
	c = &node{name: name}
	n.byName[name] = c
	n.children = append(n.children, c)
	return c, true
}

// Add adds leaves and the subtrees above them. It stops at the first leaf that
// is invalid, or whose name overlaps one that is present.
func (ns *Namespace) Add(leaves ...Leaf) error {
	for _, l := range leaves {
		if err := ns.add(l); err != nil {
			return err
		}
	}
	return nil
}

func (ns *Namespace) add(l Leaf) error {
	switch {
	case !ident.ValidPath(l.Name):
		return fmt.Errorf("%q is not a metric name: each part is a letter followed by letters, digits or _", l.Name)
	case len(l.Name) > maxName:
		return fmt.Errorf("the name %.40s... is longer than %d bytes", l.Name, maxName)
	case strings.HasPrefix(l.Name, "root."):
		return fmt.Errorf("%s: a namespace file cannot hold a subtree named root", l.Name)
	case l.Domain < 0 || l.Domain > pcp.MaxDomain || l.Cluster < 0 || l.Cluster > pcp.MaxCluster || l.Item < 0 || l.Item > pcp.MaxItem:
		return fmt.Errorf("%s: id %s is out of range; the largest is %d:%d:%d", l.Name, l.ID(), pcp.MaxDomain, pcp.MaxCluster, pcp.MaxItem)
	}
	n, added := &ns.root, false
	for part := range strings.SplitSeq(l.Name, ".") {
		if n.leaf != nil {
			return fmt.Errorf("%s lies below the metric %s", l.Name, n.leaf.Name)
		}
		n, added = n.child(part)
	}
	if !added {
		return fmt.Errorf("%s is defined twice", l.Name)
	}
	n.leaf = &l
	return nil
}

// Leaves returns every leaf, depth first in the order of the file.
func (ns *Namespace) Leaves() []Leaf { return ns.root.appendLeaves(nil) }

func (n *node) appendLeaves(leaves []Leaf) []Leaf {
	if n.leaf != nil {
		return append(leaves, *n.leaf)
	}
	for _, c := range n.children {
		leaves = c.appendLeaves(leaves)
	}
	return leaves
}

// DeleteFunc deletes the leaves for which del is true, and the subtrees that this empties.
func (ns *Namespace) DeleteFunc(del func(Leaf) bool) { ns.root.prune(del) }

// prune reports whether n itself should go.
func (n *node) prune(del func(Leaf) bool) bool {
	if n.leaf != nil {
		return del(*n.leaf)
	}
	had := len(n.children)
	n.children = slices.DeleteFunc(n.children, func(c *node) bool {
		gone := c.prune(del)
		if gone {
			delete(n.byName, c.name)
		}
		return gone
	})
	return had > 0 && len(n.children) == 0
}

// Format returns a complete namespace file that needs no preprocessing. The
// layout is that of PCP's own tools, some of which read it line by line.
func (ns *Namespace) Format() []byte {
	var b bytes.Buffer
	ns.root.format(&b, "")
	return b.Bytes()
}

// FormatPart returns a namespace file with just one top-level name and what
// lies below it, which is the unit that PCP's Install merges.
func (ns *Namespace) FormatPart(top string) []byte {
	var part Namespace
	if n := ns.root.byName[top]; n != nil {
		part.root.children = []*node{n}
	}
	return part.Format()
}

func (n *node) format(b *bytes.Buffer, path string) {
	if path == "" {
		b.WriteString("root {\n")
	} else {
		fmt.Fprintf(b, "%s {\n", path)
	}
	for _, c := range n.children {
		if c.leaf != nil {
			fmt.Fprintf(b, "\t%s\t%s\n", c.name, c.leaf.ID())
		} else {
			fmt.Fprintf(b, "\t%s\n", c.name)
		}
	}
	b.WriteString("}\n")
	for _, c := range n.children {
		if c.leaf == nil {
			b.WriteByte('\n')
			c.format(b, join(path, c.name))
		}
	}
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
