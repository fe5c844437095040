package transport

import "errors"

// dirEvents is not implemented here, so the directory is polled.
type dirEvents struct{}

func openDirEvents() *dirEvents { return nil }

func (*dirEvents) watch(string) error { return errors.ErrUnsupported }

func (*dirEvents) wait() error { return errors.ErrUnsupported }

func (*dirEvents) close() {}
