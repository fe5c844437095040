package pmda

import (
	"context"
	"errors"

	"github.com/pmdago/pmda/internal/guard/client"
)

// OncePerFetch returns a function that calls read at most once for each request
// from pmcd, and gives that result, or that error, to every source that asks. It
// lets one reading feed several sources, which must not change the reading.
//
// Pass the function the context of the callback that calls it; with any other, it
// calls read each time. Calls of read never overlap.
func OncePerFetch[R any](read func(context.Context) (R, error)) func(context.Context) (R, error) {
	shared := &sharedRead[R]{read: read, lock: make(chan struct{}, 1)}
	return shared.get
}

type sharedRead[R any] struct {
	read func(context.Context) (R, error)
	lock chan struct{} // holds a token while read runs, and guards each sharedResult
}

type sharedResult[R any] struct {
	known   bool
	reading R
	err     error
}

var errSharedPanic = errors.New("a reading that this source shares with another has panicked")

func (s *sharedRead[R]) get(ctx context.Context) (reading R, err error) {
	// The result is looked up first, as the request may end during the wait.
	result := client.RequestLocal[sharedResult[R]](client.From(ctx), s)
	if !s.acquire(ctx) {
		return reading, ctx.Err()
	}
	defer func() { <-s.lock }()
	if !result.known {
		result.known, result.err = true, errSharedPanic // in case read does not return
		result.reading, result.err = s.read(ctx)
	}
	return result.reading, result.err
}

// acquire tries once without ctx, because a fetch's context costs allocations
// as soon as it is waited on.
func (s *sharedRead[R]) acquire(ctx context.Context) bool {
	select {
	case s.lock <- struct{}{}:
		return true
	default:
	}
	select {
	case s.lock <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
