package guard

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// RunSetup calls an agent's set-up function, and then finish with its outcome, even
// if it panics or ends its goroutine.
func RunSetup(setup func() error, finish func(error)) {
	err := errors.New("it ended its goroutine, as runtime.Goexit and t.Fatal do")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		finish(err)
	}()
	err = setup()
}
