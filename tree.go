package pmda

import (
	"context"
	"fmt"
	"time"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/ident"
)

// A Tree is a [Source] for a part of the namespace whose metrics are found at
// run time, as when another program's metrics are relayed.
type Tree struct {
	// Prefix is the name that the metrics lie below. Trees may nest.
	Prefix string

	// Refresh reads the latest data, and registers and unregisters sources below
	// Prefix to match. It is called before each fetch of a metric there, and when
	// a client walks those names or asks about one that is unknown.
	//
	// Trees are refreshed side by side, each after the one around it, within three
	// quarters of [Agent.Timeout]. If one fails or is late, so do the metrics for
	// which it is the nearest tree. Sources within trees are collected when all
	// have finished, so do the slow work here and let those only read its result.
	//
	// A metric that is unregistered here leaves the listings, but is still
	// described, with no values, to a client that asks for it by name.
	Refresh func(context.Context, *Registry) error

	// Close, if set, is called by [Registry.Unregister] when it has removed the
	// tree, to unregister what Refresh registered. Unlike other callbacks, it may
	// overlap a call of Refresh.
	Close func(*Registry)

	_ struct{}
}

// tree is a Tree as the registry holds it, under the registry's lock.
type tree struct {
	prefix  string
	refresh func(context.Context, *Registry) error
	close   func(*Registry)
	guard   *guard.Guard

	refreshed time.Time
	err       error // of the last refresh
	succeeded bool  // ever
}

func (t *Tree) declare() (*source, error) {
	if t.Refresh == nil {
		return nil, fmt.Errorf("tree %q has no Refresh function", t.Prefix)
	}
	return &source{guard: &guard.Guard{Name: t.Prefix}, tree: &tree{prefix: t.Prefix, refresh: t.Refresh, close: t.Close}}, nil
}

func (r *Registry) addTree(t *tree) error {
	if err := checkName(t.prefix, r.treeAbove(t.prefix) != nil); err != nil {
		return fmt.Errorf("tree %q: %w", t.prefix, err)
	}
	if r.trees[t.prefix] != nil {
		return fmt.Errorf("tree %q: %w: it is registered already", t.prefix, ErrConflict)
	}
	r.trees[t.prefix] = t
	r.treesAdded++
	return nil
}

// treeAbove returns the nearest tree that name lies below, or nil.
func (r *Registry) treeAbove(name string) *tree {
	if len(r.trees) > 0 {
		for parent := range ident.Parents(name) {
			if t := r.trees[parent]; t != nil {
				return t
			}
		}
	}
	return nil
}
