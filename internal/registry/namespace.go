package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/internal/protocol/ident"
)

// ErrConflict is wrapped by the error for a name or an id that is taken.
var ErrConflict = errors.New("conflict")

const maxNameLength = 1024

// A namespace maps names to metrics. The zero value is empty.
type namespace struct {
	leaves   map[string]*Metric
	subtrees map[string]int // how many leaves lie below each
}

// checkName reports what is wrong with name. A dynamic one never goes into a
// namespace file, and so may be looser.
func checkName(name string, dynamic bool) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > maxNameLength:
		return fmt.Errorf("a name has %d bytes, the limit is %d", len(name), maxNameLength)
	case !dynamic && !ident.ValidPath(name), dynamic && !ident.ValidDynamicPath(name):
		return errors.New("illegal name: each part between dots must be a letter followed by letters, digits and underscores")
	}
	return nil
}

func (n *namespace) conflict(name string) error {
	if n.leaves[name] != nil {
		return fmt.Errorf("%w: the name %s is registered already", ErrConflict, name)
	}
	if n.subtrees[name] > 0 {
		return fmt.Errorf("%w: %s cannot be a metric, as other metrics lie below it", ErrConflict, name)
	}
	for parent := range ident.Parents(name) {
		if n.leaves[parent] != nil {
			return fmt.Errorf("%w: nothing can lie below %s, which is a metric", ErrConflict, parent)
		}
	}
	return nil
}

func (n *namespace) add(name string, m *Metric) error {
	if err := n.conflict(name); err != nil {
		return err
	}
	if n.leaves == nil {
		n.leaves, n.subtrees = map[string]*Metric{}, map[string]int{}
	}
	n.leaves[name] = m
	for parent := range ident.Parents(name) {
		n.subtrees[parent]++
	}
	return nil
}

// remove removes name if it belongs to m.
func (n *namespace) remove(name string, m *Metric) {
	if n.leaves[name] != m {
		return
	}
	delete(n.leaves, name)
	for parent := range ident.Parents(name) {
		if n.subtrees[parent]--; n.subtrees[parent] == 0 {
			delete(n.subtrees, parent)
		}
	}
}

// below returns the names below prefix, in the order of registration.
func (n *namespace) below(prefix string) (names []string) {
	if prefix != "" && n.subtrees[prefix] == 0 {
		return nil
	}
	var metrics []*Metric
	for name, m := range n.leaves {
		if ident.Within(name, prefix) {
			metrics = append(metrics, m)
		}
	}
	slices.SortFunc(metrics, func(a, b *Metric) int { return cmp.Compare(a.order, b.order) })
	for _, m := range slices.Compact(metrics) {
		names = append(names, m.names()...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !ident.Within(name, prefix) })
}
