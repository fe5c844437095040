//go:build !linux

package pmlogger

func block(string) (unblock func()) { return func() {} }
