//go:build hook

// With the tag hook, this is pmdactl-hook: the part of pmdactl that an agent's package needs.
package main

import (
	"os"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/ctl"
)

func main() {
	os.Exit(ctl.HookMain(os.Args[1:], os.Stdout, os.Stderr))
}
