package pmdatest_test

import (
	"fmt"
	"slices"
	"strings"
)

// A recorder stands in for a test, and keeps what is reported to it.
type recorder struct {
	log      strings.Builder
	failed   bool
	cleanups []func()
}

type fatal struct{ message string }

func (*recorder) Helper()                           {}
func (r *recorder) Cleanup(f func())                { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Failed() bool                    { return r.failed }
func (r *recorder) Logf(format string, args ...any) { fmt.Fprintf(&r.log, format+"\n", args...) }

func (r *recorder) Errorf(format string, args ...any) {
	r.failed = true
	r.Logf(format, args...)
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	panic(fatal{r.log.String()})
}

func (r *recorder) finish() {
	for _, f := range slices.Backward(r.cleanups) {
		f()
	}
}

// record runs a test that may fail.
func record(test func(*recorder)) (r *recorder) {
	r = new(recorder)
	defer r.finish()
	defer func() {
		cause := recover()
		if _, ended := cause.(fatal); cause != nil && !ended {
			panic(cause)
		}
	}()
	test(r)
	return r
}

// newExampleT returns a test whose reports become the example's output.
func newExampleT() (t *recorder, done func()) {
	t = new(recorder)
	return t, func() {
		t.finish()
		fmt.Print(t.log.String())
	}
}
