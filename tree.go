package pmda

import (
	"context"
	"fmt"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/refresh/trees"
)

// A Tree is a [Source] for a part of the namespace whose metrics are found at
// run time, as when another program's metrics are relayed.
type Tree struct {
	// Prefix is the name that the metrics lie below. Trees may nest.
	Prefix string

	// Refresh reads the latest data, and registers and unregisters sources below
	// Prefix to match. It is called before each fetch of a metric there, and when
	// a client walks those names or asks about one that is unknown. Once refreshes
	// have kept a client waiting for a quarter of a second, such questions are answered
	// from earlier ones for a while, so that it never waits for many trees in turn.
	//
	// Trees are refreshed side by side, each after the one around it, within
	// [Agent.Timeout] less a quarter of it or half a second, whichever is shorter.
	// If one fails or is late, so do the metrics for which it is the nearest tree.
	// Sources within trees are collected when all have finished, so do the slow
	// work here and let those only read its result.
	Refresh func(context.Context, *Registry) error

	// Close, if set, is called by [Registry.Unregister] when it has removed the
	// tree, to unregister what Refresh registered. Unlike other callbacks, it may
	// overlap a call of Refresh, whose context has then been cancelled. No later
	// call of Refresh is made.
	Close func(*Registry)

	sourceLock
}

func (t *Tree) declare(d declaration) error {
	refresh, onClose := t.Refresh, t.Close
	if refresh == nil {
		return fmt.Errorf("tree %q has no Refresh function", t.Prefix)
	}
	d.Tree = trees.New(t.Prefix, guard.New(t.Prefix, d.Lock), func(ctx context.Context) error { return refresh(ctx, d.keeper) })
	if onClose != nil {
		d.OnClose = func() { onClose(d.keeper) }
	}
	return nil
}
