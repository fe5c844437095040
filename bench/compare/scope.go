package main

import (
	"errors"
	"fmt"
	"testing"
)

// A failure is the panic by which a row ends early, as a test does by Fatal.
type failure struct{ err error }

func failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// catch returns the failure that ends f, if any.
func catch(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	f()
	return nil
}

// A scope stands in for a test, with the methods that pcplab calls.
type scope struct {
	testing.TB // nil
	cleanups   []func()
	err        error
}

func (*scope) Helper()            {}
func (*scope) Name() string       { return "row" }
func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *scope) Failed() bool     { return s.err != nil }

func (*scope) Fatal(args ...any)                 { failf("%w", args...) } // pcplab gives one error.
func (*scope) Fatalf(format string, args ...any) { failf(format, args...) }
func (s *scope) Skip(args ...any)                { s.Fatal(args...) }
func (s *scope) Error(args ...any)               { s.Logf("%w", args...) }

// Logf adds to the error, as pcplab logs only after a failure.
func (s *scope) Logf(format string, args ...any) {
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

// try calls f in a new scope. Then it ends every process and removes every file that f made.
func (l *lab) try(f func()) error {
	inner, outer := new(scope), l.scope
	l.scope = inner
	defer func() { l.scope = outer }()
	inner.err = catch(f)
	for _, cleanUp := range inner.cleanups { // In this order, a process ends before the servers that it uses.
		cleanUp()
	}
	return inner.err
}
