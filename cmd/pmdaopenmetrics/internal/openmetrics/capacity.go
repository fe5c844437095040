package openmetrics

import (
	"context"
	"syscall"
)

// maxScrapes bounds the memory for documents where descriptors are plenty.
const maxScrapes = 1024

// A capacity shares the process's file descriptors among the sources. Each channel
// holds a token for each use of what it limits. It is safe for concurrent use.
type capacity struct {
	scrapes     chan struct{}
	unawaited   chan struct{} // the scrapes that no request waits for, which leave room for the rest
	connections chan struct{} // those that stay open between scrapes
}

// newCapacity leaves each scrape the six descriptors that a script needs while it starts.
func newCapacity(descriptors int) *capacity {
	scrapes := min(max(descriptors/8, 2), maxScrapes)
	return &capacity{make(chan struct{}, scrapes), make(chan struct{}, scrapes/2), make(chan struct{}, descriptors/8)}
}

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // After a failure, the usual limit stands.
	return int(min(limit.Cur, 1<<20))
}

// admit waits until a scrape may start, which is sooner once awaited is closed.
// Unless it fails, the caller must call done after the scrape.
func (c *capacity) admit(ctx context.Context, awaited <-chan struct{}) (done func(), err error) {
	leave := func() {}
	select {
	case c.unawaited <- struct{}{}:
		leave = func() { <-c.unawaited }
	case <-awaited:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case c.scrapes <- struct{}{}:
		return func() { <-c.scrapes; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}

// keepConnection reports whether one more connection may stay open. If so, the
// caller must call dropConnection when it closes that.
func (c *capacity) keepConnection() bool {
	select {
	case c.connections <- struct{}{}:
		return true
	default:
		return false
	}
}

func (c *capacity) dropConnection() { <-c.connections }
