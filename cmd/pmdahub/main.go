// Pmdahub is a Performance Co-Pilot agent that serves the metrics of the services
// on its host. They need no installing: each calls pmda.Agent.Publish, and dials
// the hub. See docs/hub.md.
package main

import (
	"flag"
	"os"
	"runtime/debug"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/hub"
)

func main() {
	// The heap is mostly series, which last, and neither a push nor a fetch of them makes garbage.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(20)
	}
	c := hub.NewCommand(flag.CommandLine)
	c.Agent.Main(c.Setup)
}
