// Package override lets package pmdatest change settings of an agent that are
// not part of the public API. They travel in the context given to Agent.Serve.
package override

import "context"

// Settings are what a test changes. The zero value changes nothing.
type Settings struct {
	// PmdarootSocket is where containers are looked up, in place of the system's pmdaroot.
	PmdarootSocket string

	// SideBySide runs the sources of every fetch on goroutines of their own, so
	// that the race detector sees whatever they share.
	SideBySide bool

	// HideRemoved makes a removed metric unknown unless it lies below a tree, so
	// that a test which asks for it fails as its author expects.
	HideRemoved bool

	// AlwaysRefresh spares no client a call or a refresh of a tree, however long clients
	// have waited, so that a busy machine does not change a test's result.
	AlwaysRefresh bool

	// ManualPolls, if set, keeps pollers from polling on a schedule. Before the first
	// request, it is given the function that polls all their targets.
	ManualPolls func(pollNow func())
}

type key struct{}

// With returns a context that carries s.
func With(parent context.Context, s Settings) context.Context {
	return context.WithValue(parent, key{}, s)
}

// From returns the settings in ctx, or else the zero Settings.
func From(ctx context.Context) Settings {
	s, _ := ctx.Value(key{}).(Settings)
	return s
}
