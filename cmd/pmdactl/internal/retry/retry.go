// Package retry waits for what gives no notice when it happens.
package retry

import (
	"context"
	"time"

	"github.com/pmdago/pmda/internal/refresh"
)

// Until calls done until it is true, and reports whether that came before the timeout or the end of ctx.
func Until(ctx context.Context, timeout time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for range (refresh.Backoff{Shortest: 5 * time.Millisecond, Longest: 200 * time.Millisecond}).Tries(ctx) {
		if done() {
			return true
		}
	}
	return false
}
