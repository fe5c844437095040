package scrape

import "syscall"

// scriptAttributes also ends a script whose agent is killed.
func scriptAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
