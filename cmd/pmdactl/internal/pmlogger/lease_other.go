//go:build !linux

package pmlogger

func (*Logger) blockConfig() (unblock func()) { return func() {} }
