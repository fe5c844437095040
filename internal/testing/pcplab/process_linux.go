package pcplab

import "syscall"

// dieWithParent keeps an interrupted test from leaving daemons behind.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
