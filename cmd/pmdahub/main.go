// Pmdahub is a Performance Co-Pilot agent that serves the metrics of the services
// on its host. They need no installing: each calls pmda.Agent.Publish, and dials
// the hub. See docs/hub.md.
package main

import (
	"flag"

	"github.com/pmdago/pmda/cmd/internal/heap"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/hub"
)

func main() {
	heap.KeepTight(10, 4<<20)
	c := hub.NewCommand(flag.CommandLine)
	c.Agent.Main(c.Setup)
}
