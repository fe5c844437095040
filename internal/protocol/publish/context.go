package publish

import "context"

type hubOnlyKey struct{}

// WithHubOnly returns the context for refreshing a tree whose metrics reach
// clients through the hub alone.
func WithHubOnly(parent context.Context) context.Context {
	return context.WithValue(parent, hubOnlyKey{}, true)
}

// HubOnly reports whether ctx comes from [WithHubOnly].
func HubOnly(ctx context.Context) bool { return ctx.Value(hubOnlyKey{}) != nil }
