package pmda

import (
	"reflect"
	"sync"

	"github.com/pmdago/pmda/internal/guard"
	"github.com/pmdago/pmda/internal/registry"
)

// A Source is a set of metrics with the callbacks that serve them: a [Scalar]
// from [Func], a [Group], a [Table], a [Poller], a [Queue], a [Tree], or what a
// [Histogram] returns. It is the unit of registration, and of failure.
//
// The callbacks of one source never overlap, but those of different sources
// may, so guard whatever they share. A callback's context carries the [Client]
// and a deadline, and must not be used after the callback returns.
//
// When a callback fails or panics, only its source's metrics fail. Clients see
// the [pcp.Error] or errno that the error wraps, [pcp.ErrAgain] for a timeout,
// and otherwise a general failure; the log has the rest. When one overruns
// [Agent.Timeout], its context is cancelled, and the source's metrics give
// ErrAgain, without further calls, until it returns.
type Source interface {
	// declare adds a copy of what the source declares to d.
	declare(d declaration) error
	callbackLock() *guard.Lock
}

// A declaration is what a source has declared so far, for a Registry to keep.
type declaration struct {
	*registry.Declaration
	keeper *Registry
}

// A sourceLock is embedded in each kind of Source. Its lock keeps the callbacks
// from overlapping even if several registries hold the source, and it is also
// what a registry knows the source by.
type sourceLock struct {
	// sourceLocks guards these fields. It is not one of them, so that an author may
	// copy a declaration.
	owner *sourceLock // differs from the struct's own address in a copy
	lock  *guard.Lock
}

var sourceLocks sync.Mutex

func (s *sourceLock) callbackLock() *guard.Lock {
	sourceLocks.Lock()
	defer sourceLocks.Unlock()
	if s.owner != s {
		s.owner, s.lock = s, new(guard.Lock)
	}
	return s.lock
}

// isPointer reports whether s has an identity, which nil and a struct that
// embeds a source do not.
func isPointer(s Source) bool {
	v := reflect.ValueOf(s)
	return v.Kind() == reflect.Pointer && !v.IsNil()
}
