package guard

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// A PanicError is the outcome of a function that panicked or ended its goroutine.
type PanicError struct{ Cause, Stack string }

func (e *PanicError) Error() string { return "panic: " + e.Cause }

// newPanicError takes what recover has returned in a function that did not return.
func newPanicError(value any) *PanicError {
	if value == nil {
		value = "runtime.Goexit was called, as it is by t.Fatal"
	}
	return &PanicError{fmt.Sprint(value), string(debug.Stack())}
}

// Protect calls f, and then finish with its outcome, even if f panics or ends its goroutine.
func Protect(f func() error, finish func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = newPanicError(recover())
		}
		finish(err)
	}()
	err = f()
	returned = true
}

// RunSetup is Protect for an agent's set-up function. The text of its error has the stack of a panic.
func RunSetup(setup func() error, finish func(error)) {
	Protect(setup, func(err error) {
		if panicked, ok := errors.AsType[*PanicError](err); ok {
			err = fmt.Errorf("%w\n%s", err, panicked.Stack)
		}
		finish(err)
	})
}
