//go:build !linux

package scrape

import "syscall"

func scriptAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
