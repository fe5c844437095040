// Killable is pmdactl, but sends itself SIGKILL at the checkpoint that $KILL_AT
// gives, by its number from 1 or by the start of its name.
package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/ctl"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

func main() {
	at, count := os.Getenv("KILL_AT"), 0
	edit.Checkpoint = func(name string) {
		if count++; at == strconv.Itoa(count) || strings.HasPrefix(name, at) {
			fmt.Println("killed at:", name)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	os.Exit(ctl.Main(os.Args[1:], os.Stdout, os.Stderr))
}
