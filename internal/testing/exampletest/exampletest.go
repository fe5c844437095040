// Package exampletest lets a runnable example use package pmdatest.
package exampletest

import (
	"fmt"
	"slices"
)

// A T stands in for a *testing.T. A failure becomes output, which fails the example.
type T struct {
	failed   bool
	cleanups []func()
}

// New returns a T, and the function that ends it.
func New() (t *T, done func()) {
	t = new(T)
	return t, func() {
		for _, f := range slices.Backward(t.cleanups) {
			f()
		}
	}
}

// Helper does nothing.
func (*T) Helper() {}

// Cleanup has f called at the end.
func (t *T) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Failed reports whether Errorf has been called.
func (t *T) Failed() bool { return t.failed }

// Logf prints a line.
func (*T) Logf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

// Errorf prints a line and marks t as failed.
func (t *T) Errorf(format string, args ...any) {
	t.failed = true
	t.Logf(format, args...)
}

// Fatalf panics, as an example has no other way to stop.
func (*T) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
