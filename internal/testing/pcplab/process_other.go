//go:build !linux

package pcplab

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}
