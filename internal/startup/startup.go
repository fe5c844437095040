// Package startup runs an agent's set-up function, for Agent.Main and for pmdatest.
package startup

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Run calls setup, and then finish with its outcome, even if it panics or ends
// its goroutine.
func Run(setup func() error, finish func(error)) {
	err := errors.New("it ended its goroutine, as runtime.Goexit and t.Fatal do")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		finish(err)
	}()
	err = setup()
}
