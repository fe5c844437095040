// Pmdaopenmetrics is a Performance Co-Pilot agent that serves the metrics of
// Prometheus and OpenMetrics endpoints, files and scripts. It replaces PCP's
// Python agent of the same name; see docs/openmetrics.md.
package main

import (
	"flag"

	"github.com/pmdago/pmda/cmd/internal/heap"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/openmetrics"
)

func main() {
	heap.KeepTight(30, 20<<20) // With less, many sources, or series that come and go, would cost much more time.
	c := openmetrics.NewCommand(flag.CommandLine)
	c.Agent.Main(c.Setup)
}
