//go:build !hook

// Pmdactl creates, runs, checks, packages and installs PCP agents.
// Run "pmdactl help" for its commands.
package main

import (
	"os"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/ctl"
)

func main() {
	os.Exit(ctl.Main(os.Args[1:], os.Stdout, os.Stderr))
}
